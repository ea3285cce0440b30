//! What the reader makes of files and of single numbers. No database is involved.

use std::{collections::BTreeMap, io::Write, path::PathBuf};

use fanfare::{Msisdn, cli, model::Explain};
use fanfare_reader::{NumberRow, Numbers, Options, Source, Table, Unreadable, Watcher, msisdn::Fault};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use rlibphonenumber::{PHONE_NUMBER_UTIL as PLANS, PhoneNumberFormat, PhoneNumberType};
use serde::Deserialize;

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures/lists", name].iter().collect()
}

pub fn in_region(region: &str) -> Options {
    Options { region: Some(region.into()), ..Options::default() }
}

fn read(source: Source, options: &Options) -> anyhow::Result<Vec<NumberRow>> {
    Numbers::open(source, options, ())?.collect()
}

fn numbers(entries: &[NumberRow]) -> Vec<String> {
    entries.iter().filter_map(|entry| Some(entry.number.ok()?.to_string())).collect()
}

fn refusal(bytes: impl Into<Vec<u8>>) -> Unreadable {
    read(Source::bytes("list", bytes), &in_region("FR")).err().unwrap().downcast().unwrap()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    options: Options,
    numbers: Vec<String>,
    rejected_lines: Vec<u64>,
    refused: Option<String>,
}

fn expectations() -> BTreeMap<String, Expected> {
    serde_json::from_slice(&std::fs::read(fixture("expected.json")).unwrap()).unwrap()
}

#[test]
fn every_sample_list_gives_what_is_expected_of_it() {
    for (name, expected) in expectations() {
        match (read(Source::path(&fixture(&name)).unwrap(), &expected.options), expected.refused) {
            (Ok(entries), None) => {
                let rejected =
                    entries.iter().filter(|entry| entry.number.is_err()).map(|entry| entry.row.line);
                assert_eq!(numbers(&entries), expected.numbers, "{name}");
                assert_eq!(rejected.collect::<Vec<_>>(), expected.rejected_lines, "{name}");
            }
            (Err(error), Some(words)) => {
                let unreadable: Unreadable = error.downcast().unwrap();
                assert!(unreadable.explain(cli::wording).contains(&words), "{name}: {unreadable}");
            }
            (result, _) => panic!("{name}: {:?}", result.map(|entries| numbers(&entries))),
        }
    }
}

#[test]
fn the_option_that_a_refusal_names_settles_it() {
    let cases = [
        ("two-sheets.xlsx", "sheet", "south", "+33612345602"),
        ("two-sheets.xlsx", "sheet", "1", "+33612345601"),
        ("two-columns.csv", "column", "Payee", "+33612345611"),
        ("two-columns.csv", "column", "1", "+33612345601"),
        ("national-numbers.txt", "region", "ke", "+254712123401"),
        ("utf16-no-mark.txt", "encoding", "utf-16le", "+33612345601"),
    ];
    for (name, option, value, first) in cases {
        let preview =
            |options| fanfare_reader::preview(Source::path(&fixture(name)).unwrap(), &options, ()).unwrap();
        assert_eq!(preview(Options::default()).unreadable.unwrap().option(), Some(option), "{name}");

        let settled = preview(serde_json::from_value(serde_json::json!({ option: value })).unwrap());
        assert_eq!((settled.unreadable, settled.rows[0].msisdn.unwrap().to_string()), (None, first.into()));
    }
}

#[test]
fn a_workbooks_other_cells_read_as_they_are_shown() {
    let preview = fanfare_reader::preview(
        Source::path(&fixture("vn-numeric-cells.xlsx")).unwrap(),
        &in_region("VN"),
        (),
    )
    .unwrap();
    assert_eq!((preview.sheet.as_deref(), preview.sheets.len(), preview.column), (Some("June"), 3, Some(3)));
    assert_eq!(preview.rows[0].row.cells, ["", "An", "84912345601", "2025-03-14", "0.3"]);
}

#[test]
fn what_is_not_a_number_for_certain_is_never_guessed_at() {
    let cases = [
        ("SG", "8.1234E+07", Fault::Scientific),
        ("DK", "2025-03-14", Fault::NotANumber),
        ("DK", "20.03.2025", Fault::NotANumber),
        ("FR", "6123456.78", Fault::NotANumber),
        ("FR", "06 12 34 56 7B", Fault::NotANumber),
        ("FR", "0612345601 / 0612345602", Fault::TooLong),
        ("US", "555-0123", Fault::TooShort),
        ("US", "+999 1234 5678", Fault::UnknownCountry),
        ("DE", "+49 30 1234 5678 9012", Fault::TooLong),
    ];
    for (region, text, fault) in cases {
        assert_eq!(Msisdn::parse(text, Some(&region.parse().unwrap())), Err(fault), "{text}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let start = "+33612345601\n";
    assert!(
        refusal(format!("{start}{}", "7".repeat(70_000)))
            .to_string()
            .starts_with("line 2: the row is longer")
    );
    assert!(
        refusal(format!("{start}+33612345602{}", ",a".repeat(1000))).to_string().contains("1,000 columns")
    );

    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(format!("+33612345601,{}\n", "a".repeat(60_000)).repeat(20).as_bytes()).unwrap();
    assert!(refusal(member.finish().unwrap().repeat(100)).to_string().contains("200 times its size"));
}

/// A workbook of one sheet, whose first row has a number and then `cells`.
pub fn workbook(cells: &str, strings: &str, styles: &str) -> Vec<u8> {
    let relationship = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="r" Type="x/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let number = r#"<c t="inlineStr"><is><t>+33612345601</t></is></c>"#;
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        ("_rels/.rels", relationship("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relationship("worksheet", "any/Name.bin")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="One" r:id="r"/></sheets></workbook>"#.into()),
        (
            "xl/any/Name.bin",
            format!("<worksheet><sheetData><row>{number}{cells}</row></sheetData></worksheet>"),
        ),
        ("xl/sharedStrings.xml", format!("<sst>{strings}</sst>")),
        ("xl/styles.xml", format!("<styleSheet>{styles}</styleSheet>")),
        ("xl/media/picture.bmp", "\0".repeat(2 << 20)),
    ] {
        let stored =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, stored).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_that_would_fill_the_memory_is_refused_before_it_is_loaded() {
    let inline = |text: &str| workbook(&format!(r#"<c t="inlineStr"><is>{text}</is></c>"#), "", "");
    let long = "x".repeat(2 << 20);
    let copied = format!(r#"<numFmts><numFmt numFmtId="200" formatCode="{}"/></numFmts>"#, &long[..500_000]);
    for (file, words) in [
        (inline(&format!("<t>{long}</t>")), "over 1 MiB"),
        (inline(&"<r><t>in pieces</t></r>".repeat(50_000)), "over 1 MiB"),
        (inline(&format!("<t><![CDATA[{}]]></t>", "</t></is></c>".repeat(100_000))), "over 1 MiB"),
        (inline(&"<r>".repeat(100)), "nested"),
        (workbook("", &format!("<si><t>{long}</t></si>"), ""), "over 1 MiB"),
        (workbook("", &"<si/>".repeat(12_000_000), ""), "512 MiB"),
        (workbook("", "", &format!("{copied}<cellXfs>{}</cellXfs>", "<xf/>".repeat(600))), "512 MiB"),
    ] {
        let refusal = refusal(file).to_string();
        assert!(refusal.contains(words), "{refusal}");
    }

    let unusual = inline(r#"<!-- it's > --><?a " ?><t a='">'><![CDATA[<b>"]]></t >"#);
    assert_eq!(read(Source::bytes("list", unusual), &in_region("FR")).unwrap()[0].row.cell(1), "<b>\"");
}

#[test]
fn workbooks_that_do_not_fit_in_memory_together_take_turns() {
    struct Impatient;
    impl Watcher for Impatient {
        fn report(&self, step: &str, _: u64, _: Option<u64>) -> anyhow::Result<()> {
            anyhow::ensure!(!step.starts_with("waiting"), "gave up {step}");
            Ok(())
        }
    }
    // Its styles count for over half of the budget, and it has too many rows to be read ahead to its end.
    let format =
        format!(r#"<numFmts><numFmt numFmtId="200" formatCode="{}"/></numFmts>"#, "0".repeat(500_000));
    let styles = format!("{format}<cellXfs>{}</cellXfs>", "<xf/>".repeat(260));
    let file = workbook(&"</row><row><c><v>33612345602</v></c>".repeat(5000), "", &styles);
    let heavy = || Source::bytes("heavy", file.clone());
    let options = in_region("FR");

    let first = Table::open(heavy(), &options, ()).unwrap();
    let error = Table::open(heavy(), &options, Impatient).err().unwrap();
    assert_eq!(error.to_string(), "gave up waiting for other workbooks");
    std::thread::scope(|scope| {
        let second = scope.spawn(|| read(heavy(), &options).unwrap().len());
        assert_eq!(read(Source::bytes("light", workbook("", "", "")), &options).unwrap().len(), 1);
        drop(first);
        assert_eq!(second.join().unwrap(), 5001);
    });
}

#[test]
fn the_sample_of_a_file_with_long_rows_is_small() {
    let file = format!("+33612345601,{}\n", "a".repeat(60_000)).repeat(200);
    let table = Table::open(Source::bytes("list", file), &Options::default(), ()).unwrap();
    assert!(table.sample.len() < 150);
    assert_eq!(table.rows().count(), 200);
}

/// A region, and one of its mobile numbers in each of the standard formats, with E.164 first.
fn mobiles() -> impl Strategy<Value = (String, [String; 4])> {
    let mut regions: Vec<_> = PLANS.get_supported_regions().collect();
    regions.sort_by_key(ToString::to_string);
    (select(regions), 0..1000_u64).prop_filter_map("not a mobile", |(region, ending)| {
        let mut number =
            PLANS.get_example_number_for_type_and_region(region, PhoneNumberType::Mobile).ok()?;
        number.national_number = number.national_number / 1000 * 1000 + ending;
        use PhoneNumberFormat::*;
        let formats =
            [E164, International, National, RFC3966].map(|format| number.format_as(format).into_owned());
        number.is_valid().then(|| (region.to_string(), formats))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn every_spelling_of_a_number_gives_the_same_e164(
        (region, formats) in mobiles(),
        format in 0..4_usize,
        plus in select(&["+", "00", "＋", ""][..]),
        space in select(&[" ", "", "-", "\u{a0}", "\u{2011}"][..]),
        zero in select(&['0', '٠', '۰', '०', '০', '๐', '０'][..]),
        (before, after) in select(&[("", ""), ("=\"", "\""), ("'", ""), ("\u{202a}", "\u{202c} ")][..]),
    ) {
        let in_script = |c: char| c.to_digit(10).and_then(|digit| char::from_u32(zero as u32 + digit)).unwrap_or(c);
        let text: String = formats[format].replace('+', plus).replace(' ', space).chars().map(in_script).collect();
        let parsed = Msisdn::parse(&format!("{before}{text}{after}"), Some(&region.parse().unwrap()));
        prop_assert_eq!(parsed.map(|number| number.to_string()), Ok(formats[0].clone()), "{}", text);
    }

    #[test]
    fn any_table_that_a_csv_writer_saves_is_read_back(
        names in prop::collection::vec("[a-zé][a-zé ,;|\"\n']{0,12}[a-z]", 2..30),
        separator in select(&b",;\t|"[..]),
    ) {
        let mut file = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        let rows: Vec<_> = (10..).zip(names).map(|(n, name)| vec![name, format!("06 12 34 56 {n}")]).collect();
        file.write_record(["name", "mobile"]).unwrap();
        rows.iter().for_each(|row| file.write_record(row).unwrap());
        let entries = read(Source::bytes("list", file.into_inner().unwrap()), &in_region("FR")).unwrap();
        prop_assert_eq!(entries.into_iter().map(|entry| entry.row.cells).collect::<Vec<_>>(), rows);
    }

    #[test]
    fn any_bytes_give_rows_or_a_refusal(
        name in select(expectations().into_keys().collect::<Vec<_>>()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::collection::vec(any::<u8>(), 0..6)), 1..12),
    ) {
        let mut bytes = std::fs::read(fixture(&name)).unwrap();
        for (at, noise) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + 2), noise);
        }
        match read(Source::bytes(name, bytes), &in_region("FR")) {
            Ok(entries) => prop_assert!(entries.is_sorted_by(|one, next| one.row.line < next.row.line)),
            Err(error) => prop_assert!(error.is::<Unreadable>(), "{}", error),
        }
    }
}
