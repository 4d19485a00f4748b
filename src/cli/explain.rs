//! `promprune explain`: what the rules do with one series.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output;
use crate::author::explain::{Question, explain_with_target};
use crate::engine::Time;
use crate::exposition::{Line, parse_line, parse_series};
use crate::model::MetricType;
use crate::rules;
use crate::text::printable;

const TYPES: [MetricType; 5] =
    [MetricType::Counter, MetricType::Gauge, MetricType::Histogram, MetricType::Summary, MetricType::Untyped];

/// Show what each rule does with one series, and which series it ends up in
#[derive(clap::Args)]
pub struct Args {
    /// A built-in pack or a rule file. Several act as one, in the order given
    #[arg(long, short, required = true, value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// The word on the TYPE line of the series' family
    #[arg(long = "type", value_name = "TYPE", default_value = "untyped", value_parser = type_parser())]
    metric_type: MetricType,
    /// The value of the label `job`, for rules that read it
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// A label that the series gets from its target. May be repeated
    #[arg(long = "target-label", value_name = "NAME=VALUE", value_parser = parse_label)]
    target_labels: Vec<(String, String)>,
    /// A line of a scrape, such as 'lag{topic="a"} 5'. The value matters only to rules with `where`
    series: String,
}

fn type_parser() -> impl TypedValueParser<Value = MetricType> {
    let metric_type =
        |word: String| TYPES.into_iter().find(|metric_type| metric_type.as_str() == word).unwrap_or_default();
    PossibleValuesParser::new(TYPES.map(MetricType::as_str)).map(metric_type)
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write a name and a value, as in env=prod"),
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let text = args.series.trim();
    let (name, labels, value) = match (parse_line(text.as_bytes()), parse_series(text)) {
        (Ok(Line::Sample(sample)), _) => (sample.name, sample.labels, Some(sample.value)),
        (_, Ok((name, labels))) => (name, labels, None),
        (Err(error), _) | (_, Err(error)) => {
            let example = r#"'lag{topic="a"}'"#;
            return Err(anyhow!(
                "cannot read {}: {error}. Write it in single quotes, as in {example}",
                printable(text)
            ));
        }
    };
    let plan = rules::load(&args.rules, Path::new(""))?.into();
    let question = Question {
        name: &name,
        labels: &labels,
        metric_type: args.metric_type,
        value,
        job: args.job.as_deref(),
    };
    let target_labels = args.target_labels.into_iter().collect();
    let lines = explain_with_target(&plan, &question, &target_labels, Time::now())?;
    writeln!(output::stdout(), "{}", lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}
