# The same risk classes, predicted without any blood test.
extends: obesity
options:
  screening: true
