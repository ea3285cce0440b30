//! `fanfare look-up`

use jiff::tz::TimeZone;

use super::{Global, message, summary::outcome};
use crate::{
    Fanfare,
    upkeep::number::{self, Involvement, Number, Test},
};

pub async fn run(global: &Global, fanfare: &Fanfare, text: &str) -> anyhow::Result<()> {
    let found = number::look_up(fanfare, fanfare.config.number("number", text)?).await?;
    global.print(&found, |found| describe(found, &fanfare.config.time_zone))
}

fn describe(
    Number { msisdn, opted_out_at, devices, campaigns, tests, messages }: &Number,
    zone: &TimeZone,
) -> String {
    let mut lines = vec![match opted_out_at {
        Some(at) => format!("{msisdn} has had no promotions since {}.", at.in_zone(zone)),
        None => format!("{msisdn} gets promotions."),
    }];
    for (app, devices) in devices {
        lines.extend(
            devices
                .iter()
                .map(|device| format!("Device of {app} on {}: {}", device.provider, device.state())),
        );
    }
    lines.extend(campaigns.iter().map(|involvement| campaign(involvement, zone)));
    lines.extend(tests.iter().map(|it| test(it, zone)));
    lines.extend(messages.iter().map(message::describe));
    lines.join("\n")
}

fn campaign(Involvement { campaign, title, state, deliveries, .. }: &Involvement, zone: &TimeZone) -> String {
    let lines = deliveries.iter().map(|sent| {
        let provider = sent.provider.map(|provider| format!("{provider} ")).unwrap_or_default();
        format!("\n  {}  {provider}{}", sent.at.in_zone(zone), outcome(sent.state, sent.reason.as_deref()))
    });
    format!("Campaign {campaign}, {title}: {state}{}", String::from_iter(lines))
}

fn test(Test { title, sent }: &Test, zone: &TimeZone) -> String {
    format!(
        "Test of campaign {}, {title}, by {}\n  {}  {} {}",
        sent.campaign,
        sent.sent_by,
        sent.at.in_zone(zone),
        sent.provider,
        outcome(sent.state, sent.reason.as_deref())
    )
}
