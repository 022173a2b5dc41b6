"""Where each dataset's files come from, pinned by commit and hash, and whom they credit."""

from typing import NamedTuple

_GITHUB = "https://raw.githubusercontent.com"
_EXPORTS = f"{_GITHUB}/CirroBioApps/mudata-explorer/6d3c233c61106ae5527c90c1415ef7d817559690"
_RSIM_PAPER = f"{_GITHUB}/BoYuan07/RSim-manuscript-code/251bd1a39fb2d092ea1ebb8ddb3c1b2a5a52d7e3"
_RSIM_PACKAGE = f"{_GITHUB}/BoYuan07/RSimNorm/9672568a97904f5735809554d2f810144d65d9d5"

_CURATED = (
    "Pasolli E, Schiffer L, Manghi P, et al. Accessible, curated metagenomic data through "
    "ExperimentHub. Nat Methods 14:1023 (2017).",
    "Each cohort's own paper: see the PMID column of its file in the dataset's source directory.",
)
_CURATED_TERMS = "The data are those of curatedMetagenomicData 3 (Bioconductor, Artistic-2.0)."
_RSIM = (
    "Yuan B, Wang S. RSim: A reference-based normalization method via rank similarity. "
    "PLoS Comput Biol (2023)."
)
_RSIM_TERMS = "The files come from the RSim authors' repositories, which state no data licence."


class Original(NamedTuple):
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class PublicDataset(NamedTuple):
    title: str
    citations: tuple[str, ...]
    terms: str
    originals: tuple[Original, ...]


_COHORT_HASHES = {
    "AsnicarF_2021": "eb845f5d6852021a3abd6c158cf669a53cf665c26624c3cf9d0a4b8f9f71f6ea",
    "BritoIL_2016": "3fb24dc0fd13a538dc5f838f80b502363da4cc04e0a854992a41a05eae2e7b0b",
    "DhakanDB_2019": "674a641eec1a06ba60bc267f575b40c788453133879ad2ab196d2fbb100c5b4a",
    "FengQ_2015": "fe448273b7617e5cdfde2744dec391b98461a9132241f52098a7c80fef61eb9d",
    "FrankelAE_2017": "9e3a2d92d14e64317473a493f403bf4c05ae5f990b89c32c05df8ea3b5f327b9",
    "GuptaA_2019": "2f3a97abefcb1f76dcb8bbf4294c9d81c81ea689add5f662b1c0bb52c0e527a1",
    "HMP_2019_ibdmdb": "6b6e17e1ae64be70ca6cb0f11fa74cc1caa3ac8b897e2184cc34e27cc4756a82",
    "HallAB_2017": "91fab93d9d2e7b68b455d73fca7070eb8a2bab43a934d3cb63617ee438d140a7",
    "HanniganGD_2017": "34acd3a1a8f95f6f04920ea49d57b9d11d87352fb0d72c5ecaa522b018ceac12",
    "IjazUZ_2017": "c68ab1f0163c4802c30408605609d50324b7dceca4db21d7060646496299df25",
    "JieZ_2017": "5b428a4a0b8c3e24dcd7a3fb6127bb827967ea61ff894e7f50cc9969de34e9e9",
    "KeohaneDM_2020": "51d58a8cde7febe7faea008e0191b2576be6734dcf161dcd9be4963f25d2b292",
    "LeChatelierE_2013": "afe3a79cec401f0937994b76f12d408f7406744618a14a7faf777b6368ad9042",
    "LeeKA_2022": "28470a827d26cb59e35acc98eaec15783baa728392495d4aa9f86b752421dee1",
    "LifeLinesDeep_2016": "34ffcaac58e5103a0b70200da6fa4fd034abdb8ccf9d807704f1ac846e06bc1f",
    "NielsenHB_2014": "02ffe2f68123ace883e7aba445c65376592608540cfe6c851ecc529ce55e4c7b",
    "PehrssonE_2016": "295108831b7d874f202eaa4a7b09cb3fc0a1308e395036e1efce90adb043ca00",
    "RubelMA_2020": "51fd577be95a628c223a2363c6faf075bf9f8e954546d52abf9a17a770e46911",
    "SchirmerM_2016": "58b57311fef431ee200588cfd93cda342b64fd0476c7a259512c043592ab9705",
    "ThomasAM_2018a": "0c938d7f3a8729b57308600bd66dd1380c701d17644597cb893be402e70f8a35",
    "ThomasAM_2018b": "ba7cc83796a202ac381646682bf7c7f0c8a7d92d296f512d4034dd8639b0c46c",
    "VilaAV_2018": "bf547ae1248a381599ec55d155ee964ebbf13c46182fbc145b27eaf1e96be66d",
    "VogtmannE_2016": "e59743072b91870f190969b12c4c358ff9ac6ea21c6f0f3de9adbba5f41c6aea",
    "WindTT_2020": "24c8a8ec93bfc11fa7e2fb4aef8b51133e93f28296f70fe2c53e512105ec466a",
    "WirbelJ_2018": "80dc4017b919a94e44678719bc81b413f3d5ded8da22b26a310742234f35aace",
    "XieH_2016": "fda7212c3dcafb5c9833f7b48161463a416c08bc45e49bea655d49ad14433951",
    "YachidaS_2019": "ef62412bbb0e2bddaf4eb5c340a6eb3372a48f0d38e604d1964a09bd8dd668b3",
    "YuJ_2015": "93cb4e52176892a9e2e5cc358e0bec573a710c1549af225066fde02b0c32ec83",
    "ZeeviD_2015": "a95380325030d5383565b478b7f71a5211c9cc2e87b3a48ca120bdebb6fabf7f",
    "ZellerG_2014": "e1fc62bbff98c6904a6172a3f2dc2919277f611b0d18bd636ea496c24a790315",
}


def _make_curated(title: str, studies: str) -> PublicDataset:
    directory = f"{_EXPORTS}/demo_data/curatedMetagenomicData/data"
    originals = (
        Original(f"{directory}/{study}/{study}.relative_abundance.tsv", _COHORT_HASHES[study])
        for study in studies.split()
    )
    return PublicDataset(f"{title} (shotgun, species)", _CURATED, _CURATED_TERMS, tuple(originals))


_ADENOMA_STUDIES = "FengQ_2015 HanniganGD_2017 ThomasAM_2018a YachidaS_2019 ZellerG_2014"
_AGE_STUDIES = (
    "AsnicarF_2021 BritoIL_2016 DhakanDB_2019 KeohaneDM_2020 LifeLinesDeep_2016 "
    "PehrssonE_2016 RubelMA_2020"
)
_BMI_STUDIES = (
    "AsnicarF_2021 KeohaneDM_2020 LeChatelierE_2013 LifeLinesDeep_2016 XieH_2016 ZeeviD_2015"
)

CATALOG = {
    "crc": _make_curated(
        "eight colorectal cancer cohorts",
        "FengQ_2015 GuptaA_2019 ThomasAM_2018a ThomasAM_2018b VogtmannE_2016 WirbelJ_2018 "
        "YachidaS_2019 YuJ_2015 ZellerG_2014",
    ),
    "ibd": _make_curated(
        "five inflammatory bowel disease cohorts",
        "HallAB_2017 HMP_2019_ibdmdb IjazUZ_2017 LifeLinesDeep_2016 NielsenHB_2014 VilaAV_2018",
    ),
    "he": PublicDataset(
        title="gut microbiomes of young adults in Guangdong (16S)",
        citations=(
            "He Y, et al. Regional variation limits applications of healthy gut microbiome "
            "reference ranges and disease models. Nat Med (2018). Qiita study 11757.",
            _RSIM,
        ),
        terms=_RSIM_TERMS,
        originals=(
            Original(
                f"{_RSIM_PACKAGE}/data/gut_cn.rda",
                "486c97692af68d2d7e4a847879112fdabc3dd1b884b492e1aa32c9571409700c",
            ),
            Original(
                f"{_RSIM_PAPER}/data/He/taxonomy.qza",
                "b9a5fa3ba9da7a34f4062d315858312f20432c40f7eeac2e3162847b13100e76",
            ),
            Original(
                f"{_RSIM_PAPER}/data/He/41591_2018_164_MOESM3_ESM.xlsx",
                "0c682f1390ae7141444fe77e1206eb235d19a4c9e350b35072159caf333ed0ba",
            ),
        ),
    ),
    "vangay": PublicDataset(
        title="gut microbiomes before and after migration to the United States (16S)",
        citations=(
            "Vangay P, et al. US immigration westernizes the human gut microbiome. "
            "Cell 175:962 (2018). Qiita study 12080.",
            _RSIM,
        ),
        terms=_RSIM_TERMS,
        originals=(
            Original(
                f"{_RSIM_PAPER}/data/Vangay/reference-hit.biom",
                "d89f4acac31b88fba6bace2720a015a8eb117dbd2ae6d6640c1d61daee1b93a3",
            ),
            Original(
                f"{_RSIM_PAPER}/data/Vangay/12080_20210508-071948.txt",
                "95287dd0fe57d38a8d7f1eebd3d4da9c8d149a379f1a1afd3528325f909c759b",
            ),
            Original(
                f"{_RSIM_PAPER}/data/Vangay/taxonomy.csv",
                "147db1f0c4c1b81725b32e1cd1cd6371c36d54cc260e659e0474ce87e4563db6",
            ),
        ),
    ),
    "staemmler": PublicDataset(
        title="a dilution series with three spiked-in species (16S)",
        citations=(
            "Staemmler F, et al. Adjusting microbiome profiles for differences in microbial load "
            "by spike-in bacteria. Microbiome 4 (2016).",
            _RSIM,
        ),
        terms=_RSIM_TERMS,
        originals=(
            Original(
                f"{_RSIM_PAPER}/code/Spike-in/OTU_Table_wTax_DilutionExperiment.txt",
                "dd0554136717566ce71f34bdf19de8fba62cf823d58eab6809a5ba156b6a82fb",
            ),
            Original(
                f"{_RSIM_PAPER}/code/Spike-in/Mapping_DilutionExperiment.txt",
                "17ad7fa0fbdd8100b8b5c5a06ea924c63489ca21ad15044a6365d4d5eeb65f80",
            ),
            Original(
                f"{_RSIM_PAPER}/code/Spike-in/Total16S_DilutionExperiment.csv",
                "84fbf0fba19f3648322744336f683f4d060dedf29b7e687735c8dece9095d0a9",
            ),
            Original(
                f"{_RSIM_PAPER}/code/Spike-in/designConc_DilutionExperiment.csv",
                "078cbe57d708f0b894277702a8830a37e5a4b6fa5a50342aed4d25345306de54",
            ),
        ),
    ),
    "caporaso": PublicDataset(
        title="four body sites of one person, day by day (16S)",
        citations=(
            "Caporaso JG, et al. Moving pictures of the human microbiome. "
            "Genome Biol 12 (2011). Qiita study 550.",
            _RSIM,
        ),
        terms=_RSIM_TERMS,
        originals=(
            Original(
                f"{_RSIM_PAPER}/data/Caporaso/feature-table.qza",
                "29b50c737bec77ff118ccd9fa92e4759544e2eb2b7a59afe1f002e2d3e67c9e1",
            ),
            Original(
                f"{_RSIM_PAPER}/data/Caporaso/sample_data.txt",
                "cb9e345d61835efb44e1e8b5c42a2431af53ee2c51b30fa801ba5030dc190b83",
            ),
        ),
    ),
    "crc10": _make_curated(
        "colorectal cancer against controls, in ten studies",
        "FengQ_2015 GuptaA_2019 HanniganGD_2017 ThomasAM_2018a ThomasAM_2018b VogtmannE_2016 "
        "WirbelJ_2018 YachidaS_2019 YuJ_2015 ZellerG_2014",
    ),
    "adenoma": _make_curated(
        "colorectal adenoma against controls, in five studies", _ADENOMA_STUDIES
    ),
    "crc_adenoma": _make_curated(
        "colorectal cancer against adenoma, in five studies", _ADENOMA_STUDIES
    ),
    "ibd4": _make_curated(
        "inflammatory bowel disease against controls, in four studies",
        "HMP_2019_ibdmdb HallAB_2017 IjazUZ_2017 NielsenHB_2014",
    ),
    "melanoma": _make_curated(
        "melanoma's response to immunotherapy, in five studies",
        "FrankelAE_2017 LeeKA_2022 WindTT_2020",
    ),
    "sex": _make_curated(
        "the sex of healthy adults, in seven studies",
        "AsnicarF_2021 JieZ_2017 LeChatelierE_2013 LifeLinesDeep_2016 SchirmerM_2016 "
        "YachidaS_2019 ZeeviD_2015",
    ),
    "age_group": _make_curated(
        "older against younger healthy adults, in seven studies", _AGE_STUDIES
    ),
    "obesity": _make_curated("obese against lean adults, in six studies", _BMI_STUDIES),
    "crc_stage": _make_curated(
        "colorectal cancer, adenoma and controls, in five studies", _ADENOMA_STUDIES
    ),
    "age": _make_curated("the age of healthy adults, in seven studies", _AGE_STUDIES),
    "bmi": _make_curated("the body mass index of adults, in six studies", _BMI_STUDIES),
}
