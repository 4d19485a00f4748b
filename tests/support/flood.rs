//! A small broker, and each kind of flood that it may get.

use std::fmt::Write;
use std::ops::Range;

pub const GAUGES: [&str; 2] = ["mq_topic_backlog", "mq_subscription_backlog"];
pub const COUNTERS: [&str; 5] = [
    "mq_topic_messages_total",
    "mq_topic_wait_bucket",
    "mq_topic_wait_count",
    "mq_subscription_acks_total",
    "mq_requests_total",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flood {
    /// Under one topic.
    Subscriptions,
    /// In one namespace.
    Topics,
    /// Every family gets series with a label `session`.
    SharedLabel,
    /// `user` and `token` grow together.
    TwoLabels,
    Names,
}

impl Flood {
    pub const ALL: [Flood; 5] =
        [Flood::Subscriptions, Flood::Topics, Flood::SharedLabel, Flood::TwoLabels, Flood::Names];

    /// The labels `metric`, `label` and `within` of its finding.
    pub fn finding(self) -> [&'static str; 3] {
        match self {
            Flood::Subscriptions => ["mq_subscription_*", "subscription", r#"topic="t3""#],
            Flood::Topics => ["mq_*", "topic", r#"namespace="n1""#],
            Flood::SharedLabel => ["mq_*", "session", ""],
            Flood::TwoLabels => ["mq_requests_total", "token,user", ""],
            Flood::Names => ["mq_client_*", "__name__", ""],
        }
    }
}

/// Collects each family's lines.
#[derive(Default)]
struct Body {
    round: usize,
    families: [String; 6],
}

impl Body {
    fn topic(&mut self, labels: &str, id: usize) {
        let count = self.count(id);
        writeln!(self.families[0], "mq_topic_backlog{{{labels}}} {}", (id + self.round) % 11).unwrap();
        writeln!(self.families[1], "mq_topic_messages_total{{{labels}}} {count}").unwrap();
        for (bound, count) in [("1", count), ("+Inf", 2 * count)] {
            writeln!(self.families[2], "mq_topic_wait_bucket{{{labels},le=\"{bound}\"}} {count}").unwrap();
        }
        writeln!(self.families[2], "mq_topic_wait_count{{{labels}}} {}", 2 * count).unwrap();
    }

    fn subscription(&mut self, labels: &str, id: usize) {
        let count = self.count(id);
        writeln!(self.families[3], "mq_subscription_backlog{{{labels}}} {}", (id + self.round) % 5).unwrap();
        writeln!(self.families[4], "mq_subscription_acks_total{{{labels}}} {count}").unwrap();
    }

    fn requests(&mut self, user: &str, id: usize) {
        let count = self.count(id);
        writeln!(self.families[5], "mq_requests_total{{token=\"k{user}\",user=\"{user}\"}} {count}").unwrap();
    }

    fn count(&self, id: usize) -> usize {
        (1000 + self.round) * (id % 7 + 1)
    }
}

fn topic_labels(topic: usize) -> String {
    format!("namespace=\"n{}\",topic=\"t{topic}\"", topic % 4)
}

/// 365 series, and those of the flood's members with these numbers. Their lines have `x` in a value or `client` in
/// the name.
pub fn body(round: usize, flood: Flood, members: Range<usize>) -> String {
    let mut body = Body { round, ..Body::default() };
    let mut names = String::new();
    for topic in 0..40 {
        body.topic(&topic_labels(topic), topic);
        for name in ["a", "b"] {
            body.subscription(&format!("{},subscription=\"{name}\"", topic_labels(topic)), topic);
        }
    }
    (0..5).for_each(|user| body.requests(&format!("u{user}"), user));
    for id in members {
        match flood {
            Flood::Subscriptions => {
                body.subscription(&format!("{},subscription=\"x{id}\"", topic_labels(3)), id)
            }
            Flood::Topics => {
                let labels = format!("namespace=\"n1\",topic=\"x{id}\"");
                body.topic(&labels, id);
                body.subscription(&format!("{labels},subscription=\"a\""), id);
            }
            Flood::SharedLabel => {
                let labels = format!("{},session=\"x{id}\"", topic_labels(id % 40));
                body.topic(&labels, id);
                body.subscription(&format!("{labels},subscription=\"a\""), id);
            }
            Flood::TwoLabels => body.requests(&format!("x{id}"), id),
            Flood::Names => writeln!(names, "mq_client_{id} 1").unwrap(),
        }
    }
    format!("# TYPE mq_topic_wait histogram\n{}{names}", body.families.concat())
}
