# Five stratified folds.
extends: pain-loco
protocol: k-fold
folds: 5
