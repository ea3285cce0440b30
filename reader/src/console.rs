//! The tables that SQL consoles print, with their rules, bars, padding, prompts and row counts.

const BARS: [char; 3] = ['|', '│', '┃'];

/// How a console shows where its columns are.
pub(crate) enum Grid {
    /// Bars between the cells, as from psql, mysql or DuckDB, and maybe around them too.
    Barred { framed: bool },
    /// Padding alone, as from SQL*Plus or sqlcmd. The rule under the header shows where columns start.
    Ruled { starts: Vec<usize> },
    /// Two or more spaces between the cells, and no rule.
    Padded,
}

impl Grid {
    /// The grid of a table that begins with these lines, if a console printed it.
    pub fn find(sample: &[&str]) -> Option<Self> {
        let Some(at) = sample.iter().rposition(|line| is_rule(line)) else {
            let padded = sample.iter().filter(|line| is_padded(line)).count();
            return (padded * 2 > sample.len()).then_some(Self::Padded);
        };
        if let Some(above) = sample[at.saturating_sub(1)..].iter().find(|line| line.contains(BARS)) {
            return Some(Self::Barred { framed: above.starts_with(BARS) });
        }
        let starts: Vec<_> = words(sample[at]).map(|(start, _)| start).collect();
        (starts.len() > 1).then_some(Self::Ruled { starts })
    }

    pub fn split(&self, line: &str) -> Vec<String> {
        match self {
            Self::Barred { framed } => {
                let inner = if *framed { line.strip_prefix(BARS).unwrap_or(line) } else { line };
                inner.split(BARS).map(String::from).collect()
            }
            Self::Padded => {
                line.split("  ").filter(|cell| !cell.trim().is_empty()).map(String::from).collect()
            }
            // Wide letters shift a line, so whole words are placed: no cut falls inside a number.
            Self::Ruled { starts } => {
                let mut cells = vec![String::new(); starts.len()];
                for (start, word) in words(line) {
                    let middle = start + word.chars().count() / 2;
                    let column = starts.partition_point(|&start| start <= middle).saturating_sub(1);
                    cells[column].extend([" ", word]);
                }
                cells
            }
        }
    }
}

/// Each word and where it starts on the screen. SQL*Plus pads with tabs, which stop at every eighth place.
fn words(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let pieces = line.split_inclusive([' ', '\t']).scan(0, |place, piece| {
        let start = *place;
        *place += piece.chars().count();
        if piece.ends_with('\t') {
            *place = place.next_multiple_of(8);
        }
        Some((start, piece.trim_end_matches([' ', '\t'])))
    });
    pieces.filter(|(_, word)| !word.is_empty())
}

fn is_padded(line: &str) -> bool {
    // Some people put two spaces inside a number, but then the line has no letters and no long word.
    let has_more = line.contains(char::is_alphabetic) || line.split(' ').any(|word| word.len() > 8);
    line.trim().contains("  ") && has_more && !line.contains([',', ';', '\t', '|'])
}

/// A line that is only drawing, such as `-----+-----`.
pub(crate) fn is_rule(line: &str) -> bool {
    let is_stroke = |c| matches!(c, '-' | '=' | '\u{2500}'..='\u{257f}') && !BARS.contains(&c);
    line.chars().all(|c| is_stroke(c) || BARS.contains(&c) || "+:,; \t".contains(c))
        && line.split(|c| !is_stroke(c)).any(|strokes| strokes.chars().count() >= 3)
}

/// A prompt, a row count, a chat's code fence, or the `sep=;` that tells Excel of a separator.
pub(crate) fn is_chatter(line: &str) -> bool {
    const OPENINGS: [&str; 6] = ["SQL>", "mysql>", "sqlite>", "Completion time:", "```", "sep="];
    const COUNTED: [&str; 5] = [" row)", " rows", " row ", " row(s)", " record(s)"];
    let line = line.trim().trim_start_matches('(');
    let after_count = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_count = after_count.len() < line.len() && COUNTED.iter().any(|word| after_count.starts_with(word));
    is_count && !line.contains([',', ';', '\t', '|']) || OPENINGS.iter().any(|start| line.starts_with(start))
}
