//! Gathers the buckets of each classic histogram, for the functions that look at all of them.

use super::evaluator::{Evaluator, Sink, has_one_name, is_empty};
use super::table::Table;
use crate::model::parse_bound;
use crate::promql::ast::{Call, Expr};
use crate::promql::error::Evaluated;
use crate::promql::functions::{Advice, Bucket, Histogram};
use crate::promql::labels::Grouping;
use crate::promql::source::{STALE, is_stale};
use crate::promql::steps::Steps;

struct BucketSeries {
    upper_bound: f64,
    counts: Vec<f64>,
}

impl Evaluator<'_> {
    pub fn histogram_call(
        &self,
        call: &Call,
        body: fn(&mut Histogram, &[f64]) -> f64,
        vector: &Expr,
        steps: Steps,
        sink: Sink,
    ) -> Evaluated {
        let scalars = self.scalars(call, steps)?;
        if call.function.advice == Some(Advice::ExpectsQuantile) {
            (0..steps.count)
                .for_each(|step| self.annotations.check_quantile(scalars.at(step)[0], &call.arguments[0]));
        }
        let mut histograms = self.buckets_by_histogram(vector, steps)?;
        let mut row = vec![STALE; steps.count];
        self.merge_equal_labels(!has_one_name(vector), sink, |sink| {
            for (labels, mut buckets) in histograms.drain() {
                self.allowance.work(buckets.len() * steps.count)?;
                buckets.sort_by(|a, b| a.upper_bound.total_cmp(&b.upper_bound));
                let mut histogram = Histogram::default();
                for (step, value) in row.iter_mut().enumerate() {
                    fill(&mut histogram, &buckets, step);
                    *value = if histogram.buckets.is_empty() {
                        STALE
                    } else {
                        body(&mut histogram, &scalars.at(step))
                    };
                }
                if histogram.was_not_monotonic {
                    self.annotations.forced_monotonicity(labels.name(), vector);
                }
                sink(labels.without_name(), &mut row)?;
            }
            Ok(())
        })
    }

    fn buckets_by_histogram(&self, vector: &Expr, steps: Steps) -> Evaluated<Table<'_, Vec<BucketSeries>>> {
        let mut grouping = Grouping::new(["le"], false).with_name(true);
        let mut histograms = Table::new(&self.allowance);
        self.series(vector, steps, &mut |labels, row| {
            match parse_bound(labels.get("le")) {
                _ if is_empty(row) => {}
                None => self.annotations.bad_bucket_label(labels.get("le"), labels.name(), vector),
                Some(upper_bound) => {
                    let (buckets, charge) =
                        histograms.get_or_insert(grouping.key(&labels), |_| Ok(Vec::new()))?;
                    charge.add(2 * size_of::<BucketSeries>())?;
                    charge.add_steps::<f64>(row.len())?;
                    buckets.push(BucketSeries { upper_bound, counts: row.to_vec() });
                }
            }
            Ok(())
        })?;
        Ok(histograms)
    }
}

/// Buckets whose bounds differ only in their spelling, as `1` and `1.0` do, are added.
fn fill(histogram: &mut Histogram, sorted: &[BucketSeries], step: usize) {
    histogram.buckets.clear();
    for series in sorted.iter().filter(|series| !is_stale(series.counts[step])) {
        let count = series.counts[step];
        match histogram.buckets.last_mut() {
            Some(last) if last.upper_bound == series.upper_bound => last.count += count,
            _ => histogram.buckets.push(Bucket { upper_bound: series.upper_bound, count }),
        }
    }
}
