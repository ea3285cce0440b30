//! Each of `src`'s folders imports only from those that `lib.rs` declares before it.

use std::{fs, path::Path};

/// What `lib.rs` exports by name, and the layer that has it.
const SHORTCUTS: [(&str, &str); 4] =
    [("Config", "config"), ("Store", "store"), ("Fanfare", "installation"), ("Live", "installation")];

/// The first word of each path that follows `crate::`, alone or within braces.
fn roots(code: &str) -> Vec<&str> {
    let mut roots = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        let mut is_at_root = true;
        for token in rest.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            let word = token.trim_end_matches(|c: char| !c.is_alphanumeric());
            if is_at_root && !word.is_empty() {
                roots.push(word);
                is_at_root = false;
            }
            depth += i32::from(token.ends_with('{')) - i32::from(token.ends_with('}'));
            is_at_root |= depth == 1 && token.ends_with(',');
            if depth <= 0 {
                break;
            }
        }
    }
    roots
}

fn check(path: &Path, above: &[&str]) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| check(&entry.unwrap().path(), above));
    }
    let text = fs::read_to_string(path).unwrap();
    let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    for root in roots(&code) {
        let layer = SHORTCUTS.iter().find(|(name, _)| *name == root).map_or(root, |(_, layer)| layer);
        assert!(!above.contains(&layer), "{} imports {root}", path.display());
    }
}

#[test]
fn imports_point_one_way() {
    assert_eq!(roots("use crate::{A, b::{c, d}, e}; crate::f::g(h, i)"), ["A", "b", "e", "f"]);
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let layers =
        Vec::from_iter(lib.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')));
    assert_eq!(fs::read_dir(&src).unwrap().count(), layers.len() + 2, "only lib.rs and main.rs lie loose");
    for (position, layer) in layers.iter().enumerate() {
        check(&src.join(layer), &layers[position + 1..]);
    }
}
