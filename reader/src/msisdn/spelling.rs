//! Finds the digits in a cell, whatever people and programs put around them.
//!
//! It removes only what cannot be part of a number. A cell that has lost digits, or that is plainly
//! something else, such as a date or an amount, gives a [`Fault`] and never a guess.

use rlibphonenumber::PHONE_NUMBER_UTIL;

use super::Fault;

/// A cell reduced to what would be dialled.
pub(super) struct Spelling {
    pub plus: bool,
    pub digits: String,
    /// Something among the digits did not decode: most likely a legacy no-break space, but maybe a digit.
    pub damaged: bool,
}

impl Spelling {
    pub fn read(cell: &str) -> Result<Self, Fault> {
        let folded;
        let text = if cell.is_ascii() {
            cell
        } else {
            folded = cell.chars().filter_map(fold).collect::<String>();
            &folded
        };
        let text = without_list_marker(unwrapped(text));
        if text.is_empty() {
            return Err(Fault::Empty);
        }
        if is_scientific(text) {
            return Err(Fault::Scientific);
        }
        if is_date(text) {
            return Err(Fault::NotANumber);
        }

        let text = without_fraction(text)?;
        let mut plus = false;
        let mut digits = String::with_capacity(text.len());
        for c in text.chars() {
            match c {
                '0'..='9' => digits.push(c),
                '+' if digits.is_empty() => plus = true,
                ' ' | '\t' | '-' | '.' | '/' | '(' | ')' => {}
                ',' if has_thousands_marks(text) => {}
                _ => return Err(Fault::NotANumber),
            }
        }
        if digits.is_empty() {
            return Err(Fault::NotANumber);
        }
        Ok(Self { plus, digits, damaged: cell.contains(char::REPLACEMENT_CHARACTER) })
    }
}

/// Whether a character takes no room on the screen, as the direction marks that chat apps add.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Every digit in some text, in ASCII.
pub fn digits_in(text: &str) -> String {
    text.chars().filter_map(fold).filter(char::is_ascii_digit).collect()
}

/// The ASCII twin of a character, or nothing for one that cannot be seen.
fn fold(c: char) -> Option<char> {
    Some(match c {
        _ if c.is_ascii() => c,
        _ if is_invisible(c) => return None,
        _ if c.is_whitespace() || c == char::REPLACEMENT_CHARACTER => ' ',
        '\u{2010}'..='\u{2015}' | '−' | 'ー' | '•' => '-',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        // The full-width forms repeat ASCII in order.
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0)?,
        _ => PHONE_NUMBER_UTIL.normalize_digits_only(c.encode_utf8(&mut [0; 4])).pop().unwrap_or(c),
    })
}

/// Without the guards that keep a spreadsheet from eating a zero, a `tel:`, or a comma left by a paste.
fn unwrapped(text: &str) -> &str {
    let text = text.trim_start_matches([' ', '=', '"', '\'']).trim_end_matches([' ', '"', '\'', ',', ';']);
    match text.split_at_checked(4) {
        Some((scheme, number)) if scheme.eq_ignore_ascii_case("tel:") => number.trim(),
        _ => text.trim(),
    }
}

/// Without the `12.` or `12)` of a numbered list, whose digits would make it someone else's number.
fn without_list_marker(text: &str) -> &str {
    let Some((marker, rest)) = text.split_once(' ') else { return text };
    let numbered = marker.strip_suffix(['.', ')']).is_some_and(|n| all_digits(n) && !n.starts_with('0'));
    if marker == "*" || numbered && !rest.contains(". ") { rest.trim_start() } else { text }
}

/// Without the `.0` of a number that was stored as a float. Any other fraction marks an amount.
fn without_fraction(text: &str) -> Result<&str, Fault> {
    let Some((whole, fraction)) = text.rsplit_once(['.', ',']) else { return Ok(text) };
    let grouped = text[whole.len()..].starts_with('.') && has_thousands_marks(whole);
    match fraction {
        _ if !all_digits(whole.trim_start_matches('+')) && !grouped => Ok(text),
        "0" | "00" => Ok(whole),
        _ if whole.len() > 8 && fraction.bytes().all(|digit| digit == b'0') => Ok(whole),
        _ if whole.len() > 8 || fraction.len() <= 2 => Err(Fault::NotANumber),
        _ => Ok(text),
    }
}

fn has_thousands_marks(text: &str) -> bool {
    let mut groups = text.split(',');
    groups.next().is_some_and(|first| first.len() <= 3) && groups.all(|group| group.len() == 3)
}

/// As in `9.23E+11`. A small exponent is a measurement, and not what is left of a phone number.
fn is_scientific(text: &str) -> bool {
    text.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| {
        mantissa.trim_start_matches('+').splitn(2, ['.', ',']).all(all_digits)
            && exponent.parse().is_ok_and(|exponent: u8| (6..=16).contains(&exponent))
    })
}

/// In countries with eight-digit numbers, many dates would pass for mobiles.
fn is_date(text: &str) -> bool {
    let mut parts = text.split(['-', '/', '.']);
    let (Some(first), Some(second), Some(third), None) =
        (parts.next(), parts.next(), parts.next(), parts.next())
    else {
        return false;
    };
    let within = |part: &str, range: std::ops::Range<u16>| part.parse().is_ok_and(|n| range.contains(&n));
    let small = |part: &str| part.len() <= 2 && within(part, 1..32);
    small(second) && (within(first, 1900..2100) && small(third) || small(first) && within(third, 1900..2100))
}

fn all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
