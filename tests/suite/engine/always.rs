//! `always` in a `top` names values whatever their rank.

use super::job::Job;

fn lags(topics: &[(&str, u32)]) -> String {
    topics.iter().map(|(topic, lag)| format!("lag{{topic=\"{topic}\"}} {lag}\n")).collect()
}

fn always(selector: &str) -> String {
    format!(
        "rules: [{{aggregate: '*', by: [ns, topic], top: {{count: 1, of: topic, rank_by: [lag], always: {selector}}}, \
         relabel_configs: [{{source_labels: [topic], regex: '(.+)-p.', target_label: topic}}]}}]"
    )
}

#[test]
fn what_always_selects_is_named_and_takes_no_place_from_the_others() {
    let mut job = Job::new(&always(r#"['{topic=~"big|small|unranked"}', '{ns="gold"}']"#));
    let body = lags(&[("big", 900), ("a", 50), ("b", 40), ("small-p0", 1), ("small-p1", 2), ("c-p0", 3)])
        + r#"lag{ns="gold",topic="d"} 0; size{topic="unranked"} 7"#;
    let expected = [
        r#"lag{ns="gold",topic="d"} 0"#,
        r#"lag{topic="__other__"} 43"#,
        r#"lag{topic="a"} 50"#,
        r#"lag{topic="big"} 900"#,
        r#"lag{topic="small"} 3"#,
        r#"size{topic="unranked"} 7"#,
    ];
    assert_eq!(job.scrape(&body), expected.join("; "));
}

#[test]
fn a_reload_that_changes_always_loses_no_increase_and_keeps_the_selection() {
    let mut job = Job::new(&always("[]"));
    let totals = |job: &mut Job, sent: u32| {
        let counters = format!(
            r#"sent_total{{topic="a"}} {sent}; sent_total{{topic="b"}} {sent}0; sent_total{{topic="c"}} {sent}00"#
        );
        let snapshot = job.round(&[lags(&[("a", 9), ("b", 1), ("c", 1)]) + &counters]);
        let totals = snapshot.series().filter(|series| series.name == "sent_total");
        totals.map(|series| format!("{} {}", series.labels().get("topic"), series.value)).collect::<Vec<_>>()
    };
    totals(&mut job, 1);
    assert_eq!(totals(&mut job, 2), ["__other__ 110", "a 1"]);
    job.reload(&always(r#"'{topic="b"}'"#));
    assert_eq!(totals(&mut job, 3), ["__other__ 220", "a 2", "b 0"]);
    assert_eq!(totals(&mut job, 4), ["__other__ 320", "a 3", "b 10"]);
}

#[test]
fn a_use_gives_always_to_a_pack() {
    let mut job = Job::new(r#"rules: [{use: pulsar-top, always: '{topic="t0"}'}]"#);
    let line = |topic| format!("pulsar_msg_backlog{{topic=\"t{topic}-partition-0\"}} {topic}\n");
    let served = job.scrape(&(0..503).map(line).collect::<String>());
    assert!(served.contains(r#"pulsar_msg_backlog{topic="t0"} 0"#), "{served}");
    assert!(served.contains(r#"pulsar_msg_backlog{topic="__other__"} 3;"#), "{served}");
}
