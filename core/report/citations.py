"""The references that reports cite."""

UPSCALING = (
    "Method: Langford et al. (2016). Mapping Arctic plant functional type distributions in the "
    "Barrow Environmental Observatory using WorldView-2 and LiDAR datasets. Remote Sensing 8, 733."
)
APPLICABILITY = (
    "Area of applicability: Meyer and Pebesma (2021). Predicting into unknown space? Estimating "
    "the area of applicability of spatial prediction models. Methods in Ecology and Evolution 12."
)
FOLDS = (
    "Spatial folds: Linnenbrink, Milà, Ludwig and Meyer (2024). kNNDM CV: k-fold "
    "nearest-neighbour distance matching cross-validation for map accuracy estimation. "
    "Geoscientific Model Development 17."
)
RESPONSE_CURVES = (
    "Response curves: Apley and Zhu (2020). Visualizing the effects of predictor variables in "
    "black box supervised learning models. Journal of the Royal Statistical Society B 82(4), "
    "1059-1086."
)
WOODY = (
    "Method: Yang and Crews (2019). Fractional woody cover mapping of Texas savanna at Landsat "
    "scale. Land 8(1), 9. Also Yang. Research on Texas savannas: fractional woody cover mapping, "
    "potential woody cover modelling, and woody plant encroachment analysis. Dissertation, "
    "University of Texas at Austin."
)
TEXTURE = (
    "Method: Gallardo-Cruz et al. (2012). Predicting tropical dry forest successional attributes "
    "from space: is the key hidden in image texture? PLoS ONE 7(2), e30506."
)
DIVERSITY = (
    "Method: Schuh, Santos, Schaepman and Furrer (2022). An empirical Bayesian approach to "
    "quantify multi-scale spatial structural diversity in remote sensing data. Remote Sensing "
    "15(1), 14."
)
ORDINATION = (
    "Ordination: Legendre and Gallagher (2001). Ecologically meaningful transformations for "
    "ordination of species data. Oecologia 129, 271-280."
)
INDICATOR_SPECIES = (
    "Indicator species: Dufrêne and Legendre (1997). Species assemblages and indicator species: "
    "the need for a flexible asymmetrical approach. Ecological Monographs 67(3), 345-366."
)
LAND_USE = (
    "Method: Ahlqvist et al. (2012). Formalized interpretation of compound land use objects: "
    "mapping historical summer farms from a single satellite image. The study gives the rule in "
    "words, and its exact form here is Landgrain's reading."
)
CLASS_AREAS = (
    "Olofsson, Foody, Herold, Stehman, Woodcock and Wulder (2014). Good practices for estimating "
    "area and assessing accuracy of land change. Remote Sensing of Environment 148, 42-57."
)
OTHER_STRATA = (
    "Stehman (2014). Estimating area and map accuracy for stratified random sampling when the "
    "strata are different from the map classes. International Journal of Remote Sensing 35, "
    "4923-4939."
)
SMALL_COUNTS = (
    "Korn and Graubard (1998). Confidence intervals for proportions with small expected number of "
    "positive counts estimated from survey data. Survey Methodology 24, 193-201."
)
COMBINED_LIMITS = (
    "Zou and Donner (2008). Construction of confidence limits about effect measures: a general "
    "approach. Statistics in Medicine 27, 1693-1702."
)
MODEL_ASSISTED = "Särndal, Swensson and Wretman (1992). Model Assisted Survey Sampling. Springer."
TREND = (
    "Slope: Sen (1968). Estimates of the regression coefficient based on Kendall's tau. Journal of "
    "the American Statistical Association 63. Test: Mann (1945). Nonparametric tests against "
    "trend. Econometrica 13. Benjamini and Hochberg (1995). Controlling the false discovery rate. "
    "Journal of the Royal Statistical Society B 57."
)
