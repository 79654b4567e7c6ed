# The obesity task on a folder of NHANES 2017-2020 files. `make nhanes` downloads them.
extends: obesity
seeds: 5
