"""The words of the generated corpus, English first, and the German endings that they take."""

MASCULINE, FEMININE, NEUTER = range(3)
NOMINATIVE, ACCUSATIVE, DATIVE = range(3)

# Indexed [case][gender]. The adjective's ending depends on the article before it.
ARTICLES = {
    "the": (("der", "die", "das"), ("den", "die", "das"), ("dem", "der", "dem")),
    "a": (("ein", "eine", "ein"), ("einen", "eine", "ein"), ("einem", "einer", "einem")),
}
ENDINGS = {
    "the": (("e", "e", "e"), ("en", "e", "e"), ("en", "en", "en")),
    "a": (("er", "e", "es"), ("en", "e", "es"), ("en", "en", "en")),
}

Noun = tuple[str, str, int]

# No noun here changes with its case, and no noun or adjective starts with a vowel in English.
BEINGS: tuple[Noun, ...] = (
    ("man", "Mann", MASCULINE),
    ("dog", "Hund", MASCULINE),
    ("king", "König", MASCULINE),
    ("teacher", "Lehrer", MASCULINE),
    ("baker", "Bäcker", MASCULINE),
    ("fox", "Fuchs", MASCULINE),
    ("woman", "Frau", FEMININE),
    ("cat", "Katze", FEMININE),
    ("queen", "Königin", FEMININE),
    ("witch", "Hexe", FEMININE),
    ("mouse", "Maus", FEMININE),
    ("goat", "Ziege", FEMININE),
    ("child", "Kind", NEUTER),
    ("girl", "Mädchen", NEUTER),
    ("horse", "Pferd", NEUTER),
    ("sheep", "Schaf", NEUTER),
    ("pig", "Schwein", NEUTER),
    ("ghost", "Gespenst", NEUTER),
)
THINGS: tuple[Noun, ...] = (
    ("ball", "Ball", MASCULINE),
    ("hat", "Hut", MASCULINE),
    ("key", "Schlüssel", MASCULINE),
    ("bottle", "Flasche", FEMININE),
    ("lamp", "Lampe", FEMININE),
    ("bag", "Tasche", FEMININE),
    ("book", "Buch", NEUTER),
    ("picture", "Bild", NEUTER),
    ("shirt", "Hemd", NEUTER),
)
PLACES: tuple[Noun, ...] = (
    ("tree", "Baum", MASCULINE),
    ("tower", "Turm", MASCULINE),
    ("church", "Kirche", FEMININE),
    ("wall", "Mauer", FEMININE),
    ("house", "Haus", NEUTER),
    ("tent", "Zelt", NEUTER),
)

ADJECTIVES = (("small", "klein"), ("big", "groß"), ("beautiful", "schön"), ("strange", "seltsam"))
PREPOSITIONS = (("behind", "hinter"), ("beside", "neben"))  # with the dative, for a position

# Third person singular.
INTRANSITIVE = (("sleeps", "schläft"), ("sings", "singt"), ("waits", "wartet"), ("dances", "tanzt"))
TRANSITIVE = (
    ("sees", "sieht", ACCUSATIVE),
    ("hears", "hört", ACCUSATIVE),
    ("finds", "findet", ACCUSATIVE),
    ("loves", "liebt", ACCUSATIVE),
    ("visits", "besucht", ACCUSATIVE),
    ("greets", "begrüßt", ACCUSATIVE),
    ("helps", "hilft", DATIVE),
    ("follows", "folgt", DATIVE),
    ("thanks", "dankt", DATIVE),
)
GIVING = (("gives", "gibt"), ("shows", "zeigt"), ("brings", "bringt"))
REPORTING = (("says", "sagt"), ("knows", "weiß"), ("believes", "glaubt"), ("hopes", "hofft"))
CONJUNCTIONS = (("because", "weil"), ("although", "obwohl"), ("while", "während"))
