"""Recipe for `cofw-paper`: SIFT and linear stages, on COFW's training faces alone."""



