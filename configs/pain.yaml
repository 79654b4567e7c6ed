# Chronic-pain outcomes from the early visits: 5,000 synthetic patients at five clinics.
task: pain
privacy: {epsilon: 3.2, delta: 1.0e-5}
