"""The figures that Chanda et al. published. They were measured on other data."""

from tff_health.report.published import PRIVATE, Model
from tff_health.report.wording import ABSENT

CITATION = (
    "Chanda et al., “Federated Learning for Privacy-Preserving Chronic Pain Rehabilitation "
    "Outcome Prediction Across Multi-Centre Physiotherapy Clinics”"
)

# Table 1: patients, and their mean improvement in VAS, ODI and the six-minute walk.
OUTCOMES = {
    "none": (232, -0.29, 1.8, -5.2),
    "minimal": (809, 0.54, 6.1, 10.7),
    "moderate": (2883, 2.18, 12.3, 38.5),
    "significant": (1076, 3.33, 14.9, 56.3),
}

# Table 2: mean ± SD of weighted F1, AUC and kappa; rounds; epsilon.
PERFORMANCE = {
    "Local only": Model(
        ["local"], ("0.703 ± 0.012", "0.812 ± 0.009", "0.571 ± 0.018", ABSENT, "not private")
    ),
    "Centralised": Model(
        ["centralized"], ("0.821 ± 0.008", "0.901 ± 0.006", "0.718 ± 0.013", ABSENT, "not private")
    ),
    "FedAvg without DP": Model(
        ["fedavg", "fedprox"], ("0.789 ± 0.010", "0.876 ± 0.007", "0.682 ± 0.015", "87", "not private")
    ),
    "FedProx with DP": Model(
        PRIVATE, ("0.774 ± 0.009", "0.861 ± 0.008", "0.661 ± 0.014", "94", "3.2 (claimed)")
    ),
}

# Table 3.
CLINIC_F1 = {"A": 0.771, "B": 0.776, "C": 0.769, "D": 0.778, "E": 0.773}
CLINIC_VARIANCE = 1.06e-5

# Of the figures, only the values that the text gives.
BEFORE_AND_AFTER = {"vas": (6.78, 4.73), "odi": (44.03, 31.94), "sf36_physical": (37.99, 43.44)}
GRIP_GAIN = {"significant": 4.0}
SIGNIFICANT_BY_TREATMENT = {"multimodal": 13.8, "acupuncture": 13.2, "dry_needling": 13.1, "tens": 10.7}
BURDEN = {"none": (15.4, 13.8), "significant": (15.1, 10.9)}

# Section 4.8: the accuracy of membership inference.
ATTACKS = {"FedAvg without DP": "64.1%", "FedProx with DP": "52.3%"}
