# The obesity task on a folder of one NHANES cycle: 2017-2018, 2017 to March 2020 or 2021-2023.
# `make nhanes` downloads the second.
extends: obesity
options: {source: nhanes}
seeds: 5
