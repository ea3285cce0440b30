//! What a column's header says about the numbers under it.

const MOBILE: &[&str] = &[
    "msisdn",
    "mobile",
    "mob",
    "cell",
    "cellphone",
    "cellular",
    "gsm",
    "e164",
    "whatsapp",
    "celular",
    "movil",
    "móvil",
    "telemóvel",
    "cellulare",
    "handy",
    "mobil",
    "portable",
    "cep",
    "hp",
    "мобильный",
    "手机",
    "手机号",
    "携帯",
    "جوال",
    "الجوال",
    "موبائل",
    "موبايل",
    "मोबाइल",
    "মোবাইল",
];
const PHONE: &[&str] = &[
    "phone",
    "telephone",
    "tel",
    "contact",
    "telefon",
    "telefono",
    "teléfono",
    "telefone",
    "téléphone",
    "телефон",
    "电话",
    "電話",
    "هاتف",
    "الهاتف",
    "فون",
];
const NOT_A_MOBILE: &[&str] =
    &["office", "work", "business", "home", "landline", "fixed", "fixe", "fijo", "id"];
/// Words that do not make a column someone else's, as `agent` in `agent_mobile` does.
const FILLERS: &[&str] = &[
    "number", "no", "num", "nr", "nummer", "numero", "número", "numéro", "de", "customer", "primary", "رقم",
];

/// From the least to the most likely to head the recipients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Fax,
    Other,
    Phone,
    Mobile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Heading {
    pub kind: Kind,
    /// It names a phone and says nothing more.
    pub plain: bool,
}

impl Heading {
    pub fn of(header: &str) -> Self {
        let header = header.to_lowercase();
        let words = header.split(|c: char| c.is_ascii() && !c.is_alphanumeric()).filter(|w| !w.is_empty());
        let words: Vec<_> = words.filter(|word| !FILLERS.contains(word)).map(stem).collect();
        let has = |known: &[&str]| words.iter().any(|word| known.contains(word));
        let kind = if has(&["fax", "telefax", "facsimile"]) {
            Kind::Fax
        } else if has(NOT_A_MOBILE) {
            Kind::Other
        } else if has(MOBILE) {
            Kind::Mobile
        } else if has(PHONE) {
            Kind::Phone
        } else {
            Kind::Other
        };
        let plain = kind >= Kind::Phone && words.iter().all(|w| MOBILE.contains(w) || PHONE.contains(w));
        Self { kind, plain }
    }

    /// Whether the headers alone show that this column, and not the other, holds the recipients.
    pub fn outranks(self, other: Self) -> bool {
        self.kind > other.kind && (self.plain || other.kind < Kind::Phone)
    }
}

/// The first part of a word such as `cellno`, `mobilephone` or `handynummer`.
fn stem(word: &str) -> &str {
    let stems = ["number", "nummer", "no", "nr", "phone"].iter().filter_map(|end| word.strip_suffix(end));
    let mut known =
        stems.filter(|s| *s == "fax" || [MOBILE, PHONE, NOT_A_MOBILE].iter().any(|k| k.contains(s)));
    known.next().unwrap_or(word)
}

/// A header without its letter case and punctuation, so that `Device Token` is `device_token`.
pub fn key(header: &str) -> String {
    header.chars().filter(|c| !c.is_ascii() || c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
