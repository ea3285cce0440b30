//! How fast files come in and go out, in how much memory, and at what cost to a running campaign.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use fanfare_sandbox::Population;
use tokio::process::Command;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    harness::Db,
    measure::{DATABASES, rig, send, site, timed},
    sending::{A_FIFTH_ON_HUAWEI, FCM_ONLY},
};

const CREATE: &str = "campaign create --title Hello --body World --file";

pub async fn usual() {
    for db in DATABASES {
        in_and_out(db, A_FIFTH_ON_HUAWEI).await;
    }
}

async fn in_and_out(db: Db, population: Population) {
    let site = site(db);
    let rows = population.size;
    population.write_list(&site.path("numbers.csv")).unwrap();
    population.write_devices(&site.path("devices.csv")).unwrap();
    site.run("device count").await;
    write_workbook(&site.path("numbers.csv"), &site.path("numbers.xlsx"));

    let mut steps = vec![
        ("devices", site.command("device import devices.csv")),
        ("the same devices, as a snapshot", site.command("device import devices.csv --full")),
        ("device export", site.command("device export")),
        ("list", site.command(&format!("{CREATE} numbers.csv"))),
        ("list from xlsx", site.command(&format!("{CREATE} numbers.xlsx"))),
    ];
    if db == Db::Sqlite {
        let mut shell = Command::new("sqlite3");
        shell.args(["plain.db", "CREATE TABLE t (n INTEGER PRIMARY KEY)", ".import --skip 1 numbers.csv t"]);
        shell.current_dir(site.path(""));
        steps.push(("the sqlite3 shell's .import", shell));
    }
    for (step, command) in steps {
        println!("{db:?}, {rows} rows, {step}: {}", timed(command).await);
    }
}

/// Sends one campaign after another for as long as the import lasts.
pub async fn while_sending() {
    for db in DATABASES {
        let rig = rig(db, FCM_ONLY, 50).await.set("APPS__DEMO__FCM__RAMP_UP", "0s");
        let devices = Population { size: 8_000_000, ..FCM_ONLY };
        devices.write_devices(&rig.path("all.csv")).unwrap();
        println!("{db:?}, campaign alone: {}", send(&rig, "", || rig.start()).await);

        let import = tokio::spawn(timed(rig.command("device import all.csv")));
        while !import.is_finished() {
            println!("{db:?}, campaign beside the import: {}", send(&rig, "", || rig.start()).await);
        }
        println!("{db:?}, the import of {} devices: {}", devices.size, import.await.unwrap());
    }
}

/// The least that makes a workbook, with a list's numbers as numeric cells.
fn write_workbook(list: &Path, workbook: &Path) {
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let numbers = std::fs::read_to_string(list).unwrap();
    let rows = numbers.lines().skip(1).map(|number| format!("<row><c><v>{}</v></c></row>", &number[1..]));
    let parts = [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/1.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="1" r:id="r1"/></sheets></workbook>"#.into()),
        (
            "xl/worksheets/1.xml",
            format!("<worksheet><sheetData>{}</sheetData></worksheet>", rows.collect::<String>()),
        ),
    ];
    let mut archive = ZipWriter::new(BufWriter::new(File::create(workbook).unwrap()));
    for (name, xml) in parts {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().flush().unwrap();
}
