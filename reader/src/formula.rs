//! Keeps an exported cell from running as a formula, in a way that reading the export undoes.

use std::borrow::Cow;

/// A spreadsheet takes a cell that starts with an apostrophe as text.
pub fn guarded(cell: &str) -> Cow<'_, str> {
    if needs_guard(cell) { format!("'{cell}").into() } else { cell.into() }
}

/// The value that an exported cell stands for.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|value| needs_guard(value)).unwrap_or(cell)
}

/// A value that looks guarded already is guarded again, or importing it would drop its own apostrophe.
fn needs_guard(cell: &str) -> bool {
    cell.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_disarms_a_formula_and_comes_off_again() {
        for formula in ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", " =1", "'=1"] {
            assert_eq!(guarded(formula), format!("'{formula}"));
            assert_eq!(unguarded(&guarded(formula)), formula);
        }
        for text in ["", "a=b", "'tis"] {
            assert_eq!((&*guarded(text), unguarded(text)), (text, text));
        }
    }
}
