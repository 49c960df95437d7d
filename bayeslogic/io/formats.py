"""What a file is, from its first bytes."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from bayeslogic.errors import DataError
from bayeslogic.io.blocks import first_bytes
from bayeslogic.io.files import reading

_HEAD_BYTES = 1 << 15
_CONTROL = re.compile(r"[\0-\x08]")


@dataclass(frozen=True)
class Format:
    """A format, and how to know it.

    ``signature`` is bytes that a binary file starts with, or a pattern to search for in the first
    lines of a text. ``endings`` decide only for a file that has no signature and is no text table.
    ``parsers`` are those of SandiaSpecUtils that may read it.
    """

    name: str
    signature: bytes | str | None = None
    endings: str = ""
    parsers: str = ""

    def fits(self, raw: bytes, text: str) -> bool:
        if isinstance(self.signature, bytes):
            return bool(re.match(self.signature, raw, re.DOTALL))
        return bool(self.signature and re.search(self.signature, text, re.MULTILINE))


TEXT = Format("text table")
PARQUET = Format("Parquet", rb"PAR1[\0-\x1f]", ".parquet .pq")
NUMPY = Format("NumPy", rb"\x93NUMPY", ".npy")
ROOT = Format("ROOT", rb"root\0", ".root")
EMSA = Format("EMSA/MAS", r'(?i)^[ \t"]*#(FORMAT[ \t]*:[ \t]*[EM]+SA|XPERCHAN\b)')
JCAMP = Format("JCAMP-DX", r'(?i)^[ \t"]*##(JCAMP[-_ ]?DX|XYDATA|XYPOINTS) *=')

_XML = r"\A\s*<(\?xml|!--|[A-Za-z][^<>]*>\s*<[A-Za-z!])"
SPE = Format("Spe", r"(?i)^[ \t]*\$(SPEC_ID|MEAS_TIM|DATA):", ".spe", "SpeIaea")
CHN = Format("Chn", rb"\xff\xff", ".chn", "Chn")
CNF = Format("Canberra CNF", rb".{113} \x01\0", ".cnf", "Cnf")
EXPLORANIUM = Format("Exploranium", rb"ZZZZ.{0,64}\0", "", "Exploranium")
MCA = Format("Amptek mca", r"^<<(PMCA SPECTRUM|DATA)>>", ".mca", "AmptekMca")
PHD = Format("IMS PHD", r"(?i)\A\s*BEGIN IMS|^#g_Spectrum", ".phd", "Phd")
TKA = Format("Toolkit TKA", None, ".tka", "Tka")
LSRM = Format("LSRM Spe", r"^(MEASBEGIN|SPECTRSIZE|SPECTR)=", "", "LsrmSpe")
N42 = Format(
    "N42",
    r"<(\w+:)?(N42InstrumentData|RadInstrumentData|ChannelData)\b",
    ".n42",
    "N42_2012",
)
RADIACODE = Format("RadiaCode XML", r"<ResultDataFile\b", "", "RadiaCode")
XML = Format("XML", _XML, "", "MicroRaider ScanDataXml CaenHexagonGXml Aram Lzs N42_2012")
_READ = [
    *(PARQUET, NUMPY, ROOT, CHN, CNF, EXPLORANIUM),
    Format("GADRAS PCF", rb".[\0-\x08]DHS", ".pcf", "Pcf"),
    Format("ORTEC Spc", rb"\x01\0[\x01\x05]\0", ".spc", "Spc"),
    Format("ORTEC list mode", rb"\xf3\xff\xff\xff", ".lis", "OrtecListMode"),
    Format("MultiAct", rb"MultiAct.{0,128}\0", "", "MultiAct"),
    Format("TRACS mps", None, ".mps", "TracsMps"),
    *(EMSA, JCAMP, N42, RADIACODE, XML, SPE, MCA, PHD, TKA, LSRM),
    Format("ASCII Spc", r"^SpectrumText *:", "", "Spc"),
    Format("RadiaCode spectrogram", r"\ASpectrogram:.*\tTime", "", "RadiaCode"),
    Format("spectrum URI", r"(?i)\A\s*(raddata|interspec)://", "", "Uri"),
    Format("portal monitor daily", r"^G[BS],(\w+,){100}", "", "SPMDailyFile"),
    Format("GR-135 text", r"\A.*counts Live time \(s\)", "", "TxtOrCsv"),
    Format("Kromek D3S", r"\ABin Number, 0, 1,", "", "TxtOrCsv"),
    Format("SRPM-210", r"\A.*Fields, RSP 1, RSP 2", "", "TxtOrCsv"),
]
_NOT_READ = [
    Format("VAMAS", r"^VAMAS Surface Chemical Analysis", ".vms"),
    Format("GRAMS spc", rb".(K.{5}\0|L..\0\0|M.[\0\xff]\0)"),
    Format("Renishaw wdf", rb"WDF1[\0-\x08]", ".wdf"),
    Format("Bruker OPUS", rb"\n\n\xfe\xfe"),
    Format("Bruker RAW", rb"RAW(1\.01|4\.00|2)\0"),
    Format("Bruker UXD", r"^_(STEPSIZE *=|2THETACOUNTS)"),
    Format("Rigaku RAS", r"^\*RAS_DATA_START"),
    Format("GSAS", r"^BANK +\d+ +\d+ +\d+ +[A-Z]"),
    Format("FAST ComTec mpa", r"^\[[TC]?DATA?\d+, *\d+ *\]"),
    Format("Thermo OMNIC", rb"Spectral (Data|Exte) File.{0,16}\0", ".spa"),
    Format("PerkinElmer sp", rb"PEPE2D"),
    Format("Princeton Instruments SPE", rb".{2996}\x67\x45\x23\x01"),
    Format("FITS", rb"SIMPLE  = +T", ".fits .fit"),
    Format("HDF5", rb"\x89HDF", ".h5 .hdf5"),
    Format("netCDF", rb"CDF[\x01\x02\x05]", ".nc"),
    Format("MATLAB", rb"MATLAB \d\.\d MAT-file", ".mat"),
    Format("Feather", rb"ARROW1\0"),
    Format("Zip, xlsx, ods and npz", rb"PK\x03\x04", ".zip .xlsx .ods .npz"),
    Format("Excel", rb"\xd0\xcf\x11\xe0", ".xls"),
    Format("Pickle", rb"\x80[\x02-\x05]", ".pkl"),
    Format("JSON", r'\A\s*(\[\s*)?\{\s*"|\A\s*\[[\s\[]*[-\d.]+,', ".json"),
]


def identify(path: Path) -> Format:
    """The format of a file. One that is known but cannot be read is refused by its name."""
    with reading(path):
        raw = first_bytes(path, _HEAD_BYTES)
    # Binary formats come first, since they may hold text of any kind.
    formats = sorted([*_READ, *_NOT_READ], key=lambda each: not isinstance(each.signature, bytes))
    text = decoded(raw)
    found = [each for each in formats if each.fits(raw, text)]
    # A TKA file is a bare column of numbers, of which the first two are times.
    is_table = re.search(r"\d", text) and not _CONTROL.search(text.rstrip("\0"))
    found += [
        each for each in formats if has_ending(path, each.endings) and (each is TKA or not is_table)
    ]
    if found and found[0] in _NOT_READ:
        raise DataError(
            f"{found[0].name} files such as {path.name} are not read. Export the data as a text "
            "table, or load them with a library for that format and pass the arrays to "
            "bl.Measurements, bl.Counts or bl.Events."
        )
    return found[0] if found else TEXT


def has_ending(path: Path, endings: str) -> bool:
    """Whether the name has one of these endings, perhaps before that of a compression."""
    name = re.sub(r"\.(gz|bz2|zst|lz4)$", "", path.name.lower())
    return name.endswith(tuple(endings.split()))


def decoded(content: bytes, encoding: str | None = None) -> str:
    """Text in UTF-8, -16 or -32, with plain line ends."""
    text = content.decode(encoding or json.detect_encoding(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
