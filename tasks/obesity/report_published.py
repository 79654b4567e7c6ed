"""The figures that Rajeswari, Janarthanam and Shanthakumar published. They were measured on other data."""

from tff_health.report.published import PRIVATE, Model
from tff_health.report.wording import ABSENT

CITATION = (
    "Rajeswari, Janarthanam and Shanthakumar, “Privacy-Preserving Federated Deep Learning for Multi-Class "
    "Obesity Risk Stratification in Tamil Nadu Territorial Region”"
)

# Table 1: mean ± SD, minimum, maximum, median and quartiles; or n (%).
MEASUREMENTS = {
    "age": ("Age (years)", "42.3 ± 14.2", "18", "85", "41 [32, 52]"),
    "bmi": ("Body mass index (kg/m²)", "27.4 ± 5.1", "16.2", "48.5", "27.1 [23.4, 31.2]"),
    "waist_cm": ("Waist (cm)", "89.7 ± 12.4", "58", "142", "89 [81, 98]"),
    "systolic_bp": ("Systolic pressure (mmHg)", "124.8 ± 16.3", "88", "180", "124 [113, 136]"),
    "fasting_glucose": ("Fasting glucose (mg/dL)", "108.5 ± 24.1", "70", "280", "104 [93, 122]"),
}
COUNTS = {
    "Female": "348,724 (48.2%)",
    "Male": "375,391 (51.8%)",
    "Urban": "324,652 (44.8%)",
    "Semi-urban": "289,876 (40.1%)",
    "Rural": "109,587 (15.1%)",
}

# Table 2: each ± is half of a 95% bootstrap interval.
SCORES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "macro_auc": "AUC",
    "weighted_f1": "F1",
}
PERFORMANCE = {
    "Federated DL with DP": Model(
        PRIVATE,
        ("0.942 ± 0.008", "0.931 ± 0.011", "0.948 ± 0.009", "0.963 ± 0.006", "0.938 ± 0.007", "32 min"),
    ),
    "Centralized DL": Model(
        ["centralized"],
        ("0.923 ± 0.012", "0.908 ± 0.014", "0.935 ± 0.011", "0.948 ± 0.008", "0.918 ± 0.009", "28 min"),
    ),
    "FedAvg without DP": Model(
        ["fedavg"],
        ("0.918 ± 0.014", "0.902 ± 0.016", "0.928 ± 0.012", "0.941 ± 0.009", "0.912 ± 0.010", "45 min"),
    ),
    "Logistic regression": Model(
        ["logistic"],
        ("0.876 ± 0.018", "0.841 ± 0.021", "0.895 ± 0.016", "0.903 ± 0.012", "0.862 ± 0.014", "8 min"),
    ),
}

# Table 3: n (%), the label's share (which it does not give), BMI, age and the share of women.
STRATA = {
    "Low": ("202,350 (27.9%)", ABSENT, "23.1 ± 1.8", "38.4 ± 11.2", "51.2%"),
    "Moderate": ("268,420 (37.1%)", ABSENT, "26.8 ± 1.4", "42.1 ± 13.4", "48.7%"),
    "High": ("178,845 (24.7%)", ABSENT, "31.2 ± 2.1", "45.8 ± 12.9", "47.3%"),
    "Very high": ("105,100 (14.5%)", ABSENT, "35.8 ± 3.2", "49.2 ± 11.8", "45.9%"),
    "Total": ("724,115 (100%)", ABSENT, "27.4 ± 5.1", "42.3 ± 14.2", "48.2%"),
}

# Table 4: title, mean |SHAP| and share. It gives ranks 11 to 20 only as one group.
IMPORTANCE = {
    "bmi": ("Body mass index", 0.0847, 0.185),
    "waist_cm": ("Waist", 0.0790, 0.172),
    "age": ("Age", 0.0681, 0.148),
    "waist_to_hip": ("Waist-to-hip ratio", 0.0562, 0.122),
    "systolic_bp": ("Systolic pressure", 0.0478, 0.104),
    "fasting_glucose": ("Fasting glucose", 0.0401, 0.087),
    "total_cholesterol": ("Total cholesterol", 0.0342, 0.075),
    "hip_cm": ("Hip", 0.0298, 0.065),
    "triglycerides": ("Triglycerides", 0.0247, 0.054),
    "diastolic_bp": ("Diastolic pressure", 0.0198, 0.043),
}
GROUPS = {
    "Body mass index, waist and age": (("bmi", "waist_cm", "age"), 0.505),
    "Body mass index, waist, hip and waist-to-hip ratio": (
        ("bmi", "waist_cm", "hip_cm", "waist_to_hip"),
        0.542,
    ),
    "Systolic pressure, glucose, cholesterol and triglycerides": (
        ("systolic_bp", "fasting_glucose", "total_cholesterol", "triglycerides"),
        0.264,
    ),
}

# Table 5.
COSTS = ("Rounds to 90% accuracy", "Rounds to converge", "Update size", "Total traffic", "Time per round")
CONVERGENCE = {
    "Federated DL with DP": Model(PRIVATE, ("24", "32", "12.4 MB", "396.8 GB", "58.2 s")),
    "FedAvg without DP": Model(["fedavg"], ("34", "45", "12.2 MB", "549.0 GB", "54.8 s")),
    "Centralized DL": Model(["centralized"], ("19", "28", ABSENT, ABSENT, "42.1 s")),
}
