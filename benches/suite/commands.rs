//! What the everyday commands take, on a tiny campaign and on a large one in which a tenth failed.

use std::{process::Stdio, time::Instant};

use fanfare::{access::Scope, population::Population};

use crate::measure::{DATABASES, rig, send, without_limits};

const MIX: &[(usize, &str)] = &[(7, "fcm"), (2, "huawei"), (1, "fcm:apnskey")];

pub async fn run() {
    for db in DATABASES {
        for size in [100, 400_000] {
            let rig = without_limits(rig(db, Population { size, mix: MIX }, 50).await);
            send(&rig, "", || rig.start()).await;
            let mut times = Vec::new();

            let server = rig.serve().await;
            let client = server.key(Scope::View).await;
            for path in ["/campaigns/1", "/campaigns/1/export"] {
                let began = Instant::now();
                let response = client.api(&format!("GET {path}")).send().await.unwrap();
                response.error_for_status().unwrap().bytes().await.unwrap();
                times.push(format!("GET {path} {:.0?}", began.elapsed()));
            }
            server.daemon.kill().await;

            let number = Population::number(9);
            let commands = format!(
                "--version,campaign show 1,campaign export 1,device show {number},device count,campaign clone 1,\
                 campaign retry 1,campaign cancel 1,erase {number}"
            );
            for command in commands.split(',') {
                let began = Instant::now();
                assert!(rig.command(command).stdout(Stdio::null()).status().await.unwrap().success());
                times.push(format!("{command} {:.0?}", began.elapsed()));
            }
            println!("{db:?}, {size}: {}", times.join(", "));
        }
    }
}
