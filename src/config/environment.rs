//! The service's `environment` file, read as systemd reads an `EnvironmentFile=`.

use std::{
    collections::BTreeMap,
    env, fs,
    io::ErrorKind,
    iter::Peekable,
    path::{Path, PathBuf},
    str::Chars,
};

use anyhow::{Context, ensure};

/// Names another file. It is empty where the file has been applied already, as in the systemd units.
pub const FILE_VARIABLE: &str = "FANFARE_ENVIRONMENT";

/// The variables of the file beside `settings` that this process has no value of its own for.
pub fn missing_variables(settings: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let named = env::var_os(FILE_VARIABLE).map(PathBuf::from);
    let file = named.clone().unwrap_or_else(|| settings.with_file_name("environment"));
    // Other settings in the service's folder are for another installation, which the service's database must not replace.
    let is_the_services = named.is_some() || settings.ends_with("fanfare.toml");
    if file.as_os_str().is_empty() || !settings.exists() || !is_the_services {
        return Ok(BTreeMap::new());
    }
    let text = match fs::read_to_string(&file).map_err(|error| (error.kind(), error)) {
        Err((ErrorKind::NotFound | ErrorKind::IsADirectory, _)) if named.is_none() => String::new(),
        // To go on without it could be to act on another database.
        read => read.map_err(|(_, error)| error).with_context(|| {
            format!(
                "cannot read the service's variables in {}; use sudo, or go without them by setting \
                 {FILE_VARIABLE} to nothing",
                file.display()
            )
        })?,
    };
    let mut variables = parse(&text).with_context(|| format!("cannot use {}", file.display()))?;
    // The proxy's variables go by two names.
    let is_set =
        |name: &str| [name.to_uppercase(), name.to_lowercase()].iter().any(|it| env::var_os(it).is_some());
    variables.retain(|name, _| applies(name) && !is_set(name));
    Ok(variables)
}

/// Only what Fanfare and its libraries read. A file in the current folder must not be able to hand
/// `LD_PRELOAD` to a command that runs as root.
fn applies(name: &str) -> bool {
    let name = name.to_uppercase();
    ["FANFARE_", "PG", "SSL_CERT_"].iter().any(|prefix| name.starts_with(prefix))
        || ["HTTPS_PROXY", "NO_PROXY", "TZ"].contains(&name.as_str())
}

/// The last value of a name wins. Comments, and lines that assign to no valid name, are passed over.
fn parse(text: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut rest = text.chars().peekable();
    let mut variables = BTreeMap::new();
    while rest.peek().is_some() {
        let name: String = std::iter::from_fn(|| rest.next_if(|&c| c != '=' && !ends_line(c))).collect();
        let name = name.trim_matches([' ', '\t']);
        if name.starts_with(['#', ';']) {
            let last = name.chars().chain(rest.by_ref().take_while(|&c| !ends_line(c))).last();
            // Before version 254, systemd takes the next line to be part of the comment.
            ensure!(
                last != Some('\\'),
                "a comment ends in a backslash, which versions of systemd read differently"
            );
        } else if rest.next() == Some('=') {
            let value = value(&mut rest);
            if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                variables.insert(name.into(), value);
            }
        }
    }
    Ok(variables)
}

fn ends_line(c: char) -> bool {
    c == '\n' || c == '\r'
}

/// Reads to the end of a value's last line. Quotes count only before the first bare character, and
/// nothing is expanded.
fn value(rest: &mut Peekable<Chars<'_>>) -> String {
    let mut value = String::new();
    while let Some(opening) = rest.next_if(|c| [' ', '\t', '\'', '"'].contains(c)) {
        match opening {
            '\'' => value.extend(rest.take_while(|&c| c != '\'')),
            '"' => {
                while let Some(c) = rest.next().filter(|&c| c != '"') {
                    match rest.next_if(|&next| c == '\\' && "\"\\`$\n".contains(next)) {
                        Some('\n') => {}
                        escaped => value.push(escaped.unwrap_or(c)),
                    }
                }
            }
            _ => {}
        }
    }
    let mut without_padding = value.len();
    while let Some(c) = rest.next().filter(|&c| !ends_line(c)) {
        value.extend(if c == '\\' { rest.next().filter(|&c| !ends_line(c)) } else { Some(c) });
        if ![' ', '\t'].contains(&c) {
            without_padding = value.len();
        }
    }
    value.truncate(without_padding);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_as_systemd_reads_it() {
        for (text, value) in [
            ("A=1\nA=2", "2"),
            ("  A = two words \r\n", "two words"),
            ("A=\nB=1", ""),
            ("# B='\n; B=\"\nno assignment\nA=1\nexport A=2", "1"),
            ("A=p#ss'w\"$HOME # stays", "p#ss'w\"$HOME # stays"),
            ("A=one\\\ntwo\\\\\\ ", "onetwo\\ "),
            ("A=' a\\\n\"b ' ", " a\\\n\"b "),
            ("A=\"a\\\"\\$\\n\\\nb\" 'c'", "a\"$\\nbc"),
            ("A=\"never closed", "never closed"),
            ("A=one\\\r\ntwo", "one"),
            ("A=1\r\u{a0}A=2", "1"),
        ] {
            assert_eq!(parse(text).unwrap()["A"], value, "{text:?}");
        }
        assert!(parse("# old \\\nA=1").is_err());
    }

    #[test]
    fn only_what_fanfare_reads_applies() {
        assert!(["FANFARE_DATABASE", "PGPASSWORD", "https_proxy", "TZ"].into_iter().all(applies));
        assert!(!["LD_PRELOAD", "PATH", "SUDO_USER"].into_iter().any(applies));
    }
}
