//! Campaigns, in words for people.

use indicatif::HumanCount;
use jiff::tz::TimeZone;

use crate::{
    campaign::{CampaignReport, Example, Forecast, Retried, TestAnswer},
    model::{Campaign, DeliveryState, Explain, Headcount, State, Tally},
};

const MOST_REASONS: usize = 12;

pub fn campaign(report: &CampaignReport, zone: &TimeZone) -> String {
    let Campaign { id, app, r#type, status, content, total, counts, stages, .. } = &report.campaign;
    let mut lines = vec![format!("Campaign {id} is {}", status.state)];
    lines.extend(status.reason.iter().map(|reason| format!("  {}", reason.explain(super::wording))));
    if report.is_settling {
        lines.push("  its last requests are still being answered, so the counts will change".into());
    } else {
        lines.extend(report.never_sent.map(|count| format!("  {} were never sent it", number(count))));
    }

    lines.push(String::new());
    let time = |time: Option<crate::Time>| time.map(|time| time.in_zone(zone));
    lines.push(facts([
        ("Title", Some(content.title.clone())),
        ("Body", Some(content.body.clone())),
        ("Type", Some(format!("{type}, for the app {app}"))),
        ("Revision", Some(status.revision.to_string())),
        ("Rate", status.rate.map(|rate| format!("{rate} at most"))),
        ("Retry", status.retrying.map(|count| format!("of {} recipients", number(count)))),
        ("Due", time(status.send_at.filter(|_| status.started_at.is_none()))),
        ("Expires", time(status.expires_at)),
        ("Approved", status.approved_by.as_ref().map(|name| format!("by {name}"))),
        ("Started", time(status.started_at)),
        ("Ended", time(status.ended_at)),
    ]));

    lines.push(format!(
        "\nList {}, as it was imported\n{}",
        report.import.name,
        super::list::describe_summary(&report.import.summary)
    ));
    lines.extend(report.unrenderable.iter().flatten().map(|unrenderable| {
        format!("{:>11}  will fail: {}", number(unrenderable.recipients as i64), unrenderable.reason)
    }));
    if status.started_at.is_none() {
        return lines.join("\n");
    }

    lines.push("\nRecipients".into());
    lines.extend(counts.by_state().map(|(state, count)| format!("{:>11}  {state}", number(count))));
    lines.push(format!("{:>11}  in all", number(*total)));

    let mut outcomes: Vec<_> = report.outcomes.iter().filter(|tally| tally.provider.is_some()).collect();
    outcomes.sort_by_key(|tally| (tally.state != DeliveryState::Accepted, -tally.deliveries));
    if !outcomes.is_empty() {
        lines.push("\nDevices".into());
        lines.extend(outcomes.into_iter().take(MOST_REASONS).map(tally));
    }

    lines.push("\nTime per stage (stages overlap)".into());
    lines.extend(
        stages
            .seconds()
            .map(|(stage, seconds)| format!("{seconds:>9.2} s  {}", stage.to_string().replace('_', " "))),
    );
    lines.join("\n")
}

pub fn forecast(headcount: &Headcount, times: Forecast, zone: &TimeZone) -> String {
    let figures = [
        (headcount.recipients, "have not been sent it".into()),
        (headcount.no_device, "  have no device".into()),
        (headcount.unrenderable, "  have a text that fails".into()),
        (headcount.opted_out, "  have opted out".into()),
        (headcount.capped, "  have reached a cap".into()),
        (headcount.will_be_sent, "  will be sent it".into()),
    ];
    let devices = headcount.devices.iter().map(|(provider, count)| (*count, format!("{provider} devices")));
    let languages = headcount
        .languages
        .iter()
        .map(|(name, rows)| (*rows, format!("rows choose the translation for {name}")));
    let lines = figures.into_iter().chain(devices).chain(languages);
    let times = facts([
        ("Counted", Some(headcount.counted_at.in_zone(zone))),
        ("Starts", Some(times.starts_at.in_zone(zone)).filter(|_| headcount.recipients > 0)),
        (
            "Ends",
            Some(format!("{}, if the providers keep up", times.ends_at.in_zone(zone)))
                .filter(|_| headcount.recipients > 0),
        ),
    ]);
    format!(
        "{}\n{times}",
        String::from_iter(lines.map(|(count, what)| format!("{:>11}  {what}\n", number(count as i64))))
    )
}

/// A line for each fact that is there.
pub fn facts<const N: usize>(facts: [(&str, Option<String>); N]) -> String {
    Vec::from_iter(facts.into_iter().filter_map(|(label, fact)| Some(format!("{label:<10}{}", fact?))))
        .join("\n")
}

fn tally(Tally { provider, state, reason, deliveries }: &Tally) -> String {
    let provider = provider.map(|provider| provider.to_string()).unwrap_or_default();
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{:>11}  {provider:<7}{state}{reason}", number(*deliveries))
}

pub fn table(reports: &[CampaignReport], zone: &TimeZone) -> String {
    if reports.is_empty() {
        return "No campaigns.".into();
    }
    let row = |[id, state, when, total, accepted, title]: [&str; 6]| {
        format!("{id:>5}  {state:<10} {when:<24} {total:>11} {accepted:>11}  {title}\n")
    };
    let rows = reports.iter().map(|CampaignReport { campaign, .. }| {
        let status = &campaign.status;
        let when = status.started_at.or(status.send_at).filter(|_| status.state != State::Draft);
        row([
            &campaign.id.to_string(),
            &status.state.to_string(),
            &when.map(|time| time.in_zone(zone)).unwrap_or_default(),
            &number(campaign.total),
            &number(campaign.counts.accepted),
            &campaign.content.title.replace('\n', " "),
        ])
    });
    std::iter::once(row(["ID", "STATE", "WHEN", "RECIPIENTS", "ACCEPTED", "TITLE"])).chain(rows).collect()
}

pub fn retried(Retried { report, retried, may_get_it_twice }: &Retried, zone: &TimeZone) -> String {
    let warning = match may_get_it_twice {
        0 => String::new(),
        &count => format!(" {} of them may get it twice.", number(count)),
    };
    format!("Sending to {} of its recipients.{warning}\n\n{}", number(*retried), campaign(report, zone))
}

pub fn example(Example { msisdn, content, reason, .. }: &Example) -> String {
    let text = content.as_ref().map(|content| format!("{}\n{}", content.title, content.body));
    let link = content.as_ref().and_then(|content| content.link.as_ref()).map(|link| format!("\n{link}"));
    format!("{msisdn}\n{}{}\n\n", text.or(reason.clone()).unwrap_or_default(), link.unwrap_or_default())
}

pub fn test_answer(TestAnswer { to, provider, state, reason, status, body, .. }: &TestAnswer) -> String {
    let to = to.map(|to| format!(" to {to}")).unwrap_or_default();
    let response =
        status.zip(body.as_ref()).map(|(status, body)| format!("HTTP {status}\n{}\n", body.trim_end()));
    format!("{provider}{to}: {}\n{}\n", outcome(state, reason.as_deref()), response.unwrap_or_default())
}

/// A state, with its reason if it has one.
pub fn outcome(state: impl std::fmt::Display, reason: Option<&str>) -> String {
    reason.map_or_else(|| state.to_string(), |reason| format!("{state}: {reason}"))
}

fn number(count: i64) -> String {
    HumanCount(count.max(0) as u64).to_string()
}
