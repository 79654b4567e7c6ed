# The women's recode of NFHS-5, with districts as sites. Name the Stata file with --data.
extends: obesity
options:
  source: nfhs5
  state: 33  # Tamil Nadu; null keeps all of India
  fill_absent: false  # true generates the columns that the survey lacks, lipids among them
