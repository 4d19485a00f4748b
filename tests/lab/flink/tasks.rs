//! What the metrics of Flink's tasks mean, as PromQL over the raw series of all TaskManagers.

use crate::compare::Check;
use crate::kafka::clients;
use crate::meaning::Meaning::{self, Counter, Max, Mean, Min, Of, Sum};
use crate::meaning::by;
use crate::rig::{Moment, Rig};

pub const TASK: &str = "flink_taskmanager_job_task_";

pub fn checks(rig: &Rig, at: Moment) -> Vec<Check> {
    let task =
        by("job_id, job_name, task_id, task_name, operator_id, operator_name, source_id, topic, quantile");
    let check = |name: &String| {
        let raw = |metric: &str| format!("{TASK}{metric}");
        match &name[TASK.len()..] {
            "subtasks" => Check::gauge(name, task("count", &raw("numRecordsIn"))),
            "subtasksWithWatermark" => Check::gauge(name, task("count", &raw("currentInputWatermark > 0"))),
            "busyTimeMsPerSecond_mean" => Mean.check_as(name, &raw("busyTimeMsPerSecond"), &task),
            "numRecordsInPerSecond_min" => Min.check_as(name, &raw("numRecordsInPerSecond"), &task),
            metric if metric.contains("KafkaConsumer_") || metric.contains("KafkaProducer_") => {
                let (_, attribute) =
                    name.split_once("KafkaConsumer_").or(name.split_once("KafkaProducer_")).unwrap();
                clients::check(name, attribute, &task)
            }
            metric if metric.ends_with("Offset_position") => {
                Of("sum", ">= 0").check_as(name, name.trim_end_matches("_position"), &task)
            }
            metric => match metric.strip_suffix("_max") {
                Some(worst) => Max.check_as(name, &raw(&format!("{worst}{{quantile=~\"|0.99\"}}")), &task),
                None => meaning(metric).check(name, &task),
            },
        }
    };
    rig.served_names("flink", &format!("{TASK}.+"), at).iter().map(check).collect()
}

fn meaning(metric: &str) -> Meaning {
    let is = |endings: &[&str]| endings.iter().any(|ending| metric.ends_with(ending));
    if is(&["Watermark", "delayed_write_rate"]) {
        Of("min", "> 0")
    } else if is(&["idleTimeMsPerSecond"]) {
        Min
    } else if is(&["TimeMsPerSecond", "isBackPressured", "Usage", "QueueLength", "QueueSize"])
        || is(&["Time", "Nanos", "Lag", "Latency", "write_stopped", "cache_usage", "cache_capacity"])
    {
        Max
    } else if is(&[
        "PerSecond",
        "Rate",
        "pendingRecords",
        "pendingCommittables",
        "num_keys",
        "compaction_bytes",
    ]) {
        Sum
    } else if is(&["In", "Out", "TimeMs", "Errors", "Dropped", "Timers", "Committables", "Offset"])
        || is(&["commitsSucceeded", "commitsFailed", "cache_hit", "bytes_written", "stall_micros", "_errors"])
    {
        Counter
    } else {
        panic!("the lab does not know what {metric} means")
    }
}
