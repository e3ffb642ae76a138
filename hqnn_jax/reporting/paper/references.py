"""The works that a methods paragraph may cite. A sentence cites one by its key in brackets."""

REFERENCES = {
    "Bergholm et al. 2018": "V. Bergholm et al. PennyLane: automatic differentiation of hybrid "
    "quantum-classical computations. arXiv:1811.04968, 2018.",
    "Chawla et al. 2002": "N. V. Chawla, K. W. Bowyer, L. O. Hall and W. P. Kegelmeyer. SMOTE: synthetic "
    "minority over-sampling technique. Journal of Artificial Intelligence Research 16, 321–357, 2002.",
    "Demšar 2006": "J. Demšar. Statistical comparisons of classifiers over multiple data sets. Journal of "
    "Machine Learning Research 7, 1–30, 2006.",
    "Efron and Tibshirani 1993": "B. Efron and R. J. Tibshirani. An Introduction to the Bootstrap. "
    "Chapman & Hall, 1993.",
    "Havlíček et al. 2019": "V. Havlíček et al. Supervised learning with quantum-enhanced feature spaces. "
    "Nature 567, 209–212, 2019.",
    "Holm 1979": "S. Holm. A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics 6, 65–70, 1979.",
    "Huang et al. 2021": "H.-Y. Huang et al. Power of data in quantum machine learning. Nature "
    "Communications 12, 2631, 2021.",
    "Kingma and Ba 2015": "D. P. Kingma and J. Ba. Adam: a method for stochastic optimization. ICLR, 2015.",
    "Lin et al. 2017": "T.-Y. Lin, P. Goyal, R. Girshick, K. He and P. Dollár. Focal loss for dense object "
    "detection. ICCV, 2017.",
    "Matthews 1975": "B. W. Matthews. Comparison of the predicted and observed secondary structure of T4 "
    "phage lysozyme. Biochimica et Biophysica Acta 405, 442–451, 1975.",
    "Nadeau and Bengio 2003": "C. Nadeau and Y. Bengio. Inference for the generalization error. Machine "
    "Learning 52, 239–281, 2003.",
    "Pedregosa et al. 2011": "F. Pedregosa et al. Scikit-learn: machine learning in Python. Journal of "
    "Machine Learning Research 12, 2825–2830, 2011.",
    "Pérez-Salinas et al. 2020": "A. Pérez-Salinas, A. Cervera-Lierta, E. Gil-Fuster and J. I. Latorre. Data "
    "re-uploading for a universal quantum classifier. Quantum 4, 226, 2020.",
    "Schuirmann 1987": "D. J. Schuirmann. A comparison of the two one-sided tests procedure and the power "
    "approach for assessing the equivalence of average bioavailability. Journal of Pharmacokinetics and "
    "Biopharmaceutics 15, 657–680, 1987.",
    "Wilcoxon 1945": "F. Wilcoxon. Individual comparisons by ranking methods. Biometrics Bulletin 1, 80–83, "
    "1945.",
}
