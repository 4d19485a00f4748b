//! Writes a scrape as text, as untidily as the format allows.

use promprune::exposition::quoted_if_needed;

use super::dice::Dice;
use crate::reference::{Scrape, Series};

pub fn write(scrape: &Scrape, is_untidy: bool, dice: &mut Dice<'_>) -> String {
    let mut text = String::new();
    let mut undeclared: Vec<_> = scrape.types.iter().collect();
    for (series, value) in &scrape.samples {
        let is_of = |family: &str| {
            series
                .0
                .strip_prefix(family)
                .is_some_and(|rest| ["", "_bucket", "_sum", "_count"].contains(&rest))
        };
        for (family, metric_type) in undeclared.extract_if(.., |(family, _)| is_of(family)) {
            text += &format!("# TYPE {} {}\n", quoted_if_needed(family), metric_type.as_str());
        }
        let value = if *value == f64::INFINITY { "+Inf".to_owned() } else { value.to_string() };
        text += &if is_untidy && dice.one_in(4) {
            untidy_line(series, &value, dice)
        } else {
            line(series, &value)
        };
    }
    text
}

/// What stands before the braces, and the items inside them.
fn pieces((name, labels): &Series) -> (&str, Vec<String>) {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let item = |(name, value)| format!("{}=\"{}\"", quoted_if_needed(name), escape(value));
    let mut items: Vec<String> = labels.iter().map(item).collect();
    if quoted_if_needed(name) == *name {
        return (name, items);
    }
    items.insert(0, quoted_if_needed(name).into_owned());
    ("", items)
}

fn line(series: &Series, value: &str) -> String {
    match pieces(series) {
        (name, items) if items.is_empty() => format!("{name} {value}\n"),
        (name, items) => format!("{name}{{{}}} {value}\n", items.join(",")),
    }
}

fn untidy_line(series: &Series, value: &str, dice: &mut Dice<'_>) -> String {
    let (name, mut items) = pieces(series);
    items.push(r#"empty="""#.to_owned());
    dice.shuffle(&mut items);
    let items = items.join(dice.pick(&[",", ", ", " ,\t"])) + dice.pick(&["", ",", " "]);
    let gap = dice.pick(&["", " "]);
    let end = dice.pick(&["\n", "\r\n", " 1700000000000\n", " \n\n# note\n"]);
    format!("{gap}{name}{gap}{{{items}}} {gap}{value}{end}")
}
