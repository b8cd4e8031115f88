"""What a column's name says of its values: that they identify a person, or any sampled unit."""

import re
import unicodedata

PERSON_NOUNS = (
    "patient|subject|participant|respondent|person|individual|student|pupil|child|employee"
    "|customer|client|user|donor"
)
UNIT_NOUNS = (
    f"{PERSON_NOUNS}|subj|sub|pat|pt|ptno|resp|indiv|volunteer|panel+ist|rater|judge|observer"
    "|interviewer|teacher|doctor|physician|surgeon|therapist|worker|operator|speaker|player|athlete"
    "|author|artist"
    "|mother|mom|dam|sire|twin|couple|pair|family|household|hh"
    "|animal|mouse|rat|chick|bird|fish|cow|pig|dog|horse|sheep|monkey|litter|cage|herd|nest|colony"
    "|tank|tree|plant|plot|block|transect|farm|site|station"
    "|cluster|psu|unit|school|sch|classroom|hospital|clinic|cent(er|re)|firm|company|business|store|team"
    "|village|community|neighbou?rhood|district|county|city|state|country|nation"
    "|batch|lot|plate|dish|slide|specimen|sample|replicate|rep|experiment|expt|study|lab|neuron"
)
NUMBER_NOUNS = "id|name|no|nr|num|number|code"
ID_WORDS = "id|[ps]id|uu?id|u?subjid"
PERSON_NAME = re.compile(
    rf"\b({PERSON_NOUNS}|e ?mail|phone|address|initials|ssn|mrn|dob)s?( ?({NUMBER_NOUNS}))?$"
    r"|birth ?da(te|y)|date of birth"
)
IDENTIFIER_NAME = re.compile(rf"(\b({ID_WORDS}|(first|last|full|sur)?name)|identifier)$")
UNIT_NAME_PATTERN = (
    rf"(\b({ID_WORDS}|mrn|seqn)|identifier)$|^id( |({UNIT_NOUNS}|{NUMBER_NOUNS})$)|^(name|nr)$"
    rf"|^((study|trial|test|field|sampling|experimental|biological) )?({UNIT_NOUNS})$"
    rf"|\b({UNIT_NOUNS}) ?({NUMBER_NOUNS}|tag)$"
)
"""Compiled on first use, which takes 5 ms."""
FUSED_ID_NAME = re.compile(r"\w{2,}id$")
"""Such as schid or caseid."""
WORD_ENDING_IN_ID = re.compile(r"([ao]|ac|l|p|um|qu|lu|br|gr|cov|rb|k|m|party)id$")
"""Such as paid, steroid, acid, valid, lipid and hybrid."""


def split_name(column: str) -> str:
    """Return the words of `column` in lower case, joined by spaces: "mouse id" for mouseID."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", column))
    return " ".join(re.findall(r"[^\W_]+", spaced_name.casefold()))


def is_unit_name(column: str) -> bool:
    """Return whether `column` is named like the identifier of a subject, a cluster or a batch."""
    words = split_name(column)
    if FUSED_ID_NAME.search(words) and not WORD_ENDING_IN_ID.search(words):
        return True
    return bool(re.search(UNIT_NAME_PATTERN, words))
