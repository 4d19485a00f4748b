//! A Flink cluster that runs one SQL job. Knows nothing of packs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::java::class_path;
use crate::kafka::cluster::Agent;
use crate::process::{Process, cache, free_port, get};
use crate::sample::wait_for_sample;

const VERSION: &str = "2.3.0";
const CONNECTOR: &str = "org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2";

/// The folder of a Flink distribution, downloaded on first use. Flink's two wheels hold all of
/// it but the SQL gateway and the Kafka connector; none of their Python is run.
pub fn install() -> PathBuf {
    let folder = cache().join(format!("flink-{VERSION}"));
    let home = folder.join("pyflink");
    let done = folder.join("installed");
    if done.exists() {
        return home;
    }
    fs::create_dir_all(&folder).unwrap();
    let mut pip = Command::new("pip");
    pip.args(["install", "--no-deps", "--no-compile", "--only-binary=:all:", "--python-version=3.11"]);
    pip.args(["apache-flink", "apache-flink-libraries"].map(|wheel| format!("{wheel}=={VERSION}")));
    Process::start(pip.args(["--upgrade", "--target"]).arg(&folder), folder.join("pip.log")).finish();
    let gateway = format!("org.apache.flink:flink-sql-gateway:{VERSION}");
    for (name, artifact, place) in
        [("flink-sql-gateway", &*gateway, "opt"), ("flink-kafka", CONNECTOR, "lib")]
    {
        let jars = class_path(name, &[artifact], &[]);
        let jar = Path::new(jars.split(':').next().unwrap());
        fs::copy(jar, home.join(place).join(jar.file_name().unwrap())).unwrap();
    }
    fs::write(done, "").unwrap();
    home
}

pub struct Cluster {
    /// The JobManager's metrics, then each TaskManager's.
    pub urls: Vec<String>,
    folder: PathBuf,
    _processes: Vec<Process>,
}

impl Cluster {
    /// Starts one TaskManager for each agent, and the job on the Kafka at `kafka`.
    pub fn start(folder: &Path, agents: &[Agent], kafka: &str) -> Cluster {
        let home = install();
        let checkpoints = format!("execution.checkpointing.dir: file://{}/checkpoints", folder.display());
        let temporary = format!("io.tmp.dirs: {0}\nweb.tmpdir: {0}", folder.display());
        fs::write(
            folder.join("config.yaml"),
            [include_str!("config.yaml"), &checkpoints, &temporary].join("\n"),
        )
        .unwrap();
        fs::write(folder.join("job.sql"), include_str!("job.sql").replace("$KAFKA", kafka)).unwrap();
        for file in ["log4j-console.properties", "log4j-cli.properties"] {
            fs::copy(home.join("conf").join(file), folder.join(file)).unwrap();
        }
        let script = |name: &str| {
            let mut command = Command::new("bash");
            command.arg(home.join("bin").join(name)).current_dir(folder);
            command.envs(["FLINK_CONF_DIR", "FLINK_LOG_DIR", "FLINK_PID_DIR"].map(|key| (key, folder)));
            command
        };

        let mut urls = Vec::new();
        let mut processes = Vec::new();
        for agent in [None].into_iter().chain(agents.iter().map(Some)) {
            let role = if agent.is_some() { "taskmanager" } else { "jobmanager" };
            let port = free_port();
            let mut command = script(&format!("{role}.sh"));
            command.args(["start-foreground", "-D", &format!("metrics.reporter.prometheus.port={port}")]);
            command.envs(agent.map(|agent| ("FLINK_ENV_JAVA_OPTS_TM", &agent.flag)));
            processes.push(Process::start(&mut command, folder.join(format!("{role}-{}.out", urls.len()))));
            urls.push(format!("http://127.0.0.1:{port}/metrics"));
        }
        for (process, url) in processes.iter_mut().zip(&urls) {
            process.wait_for("Flink's reporter", || get(url).ok());
        }
        wait_for_sample(&urls[0], "flink_jobmanager_numRegisteredTaskManagers{", agents.len() as f64);
        Process::start(script("sql-client.sh").args(["-f", "job.sql"]), folder.join("sql.out")).finish();
        let cluster = Cluster { urls, folder: folder.to_owned(), _processes: processes };
        cluster.wait_for_checkpoints(3.0);
        cluster
    }

    /// Fails a checkpoint with a file where its folder belongs, which restarts every task.
    pub fn restart_tasks(&self) {
        let job = fs::read_dir(self.folder.join("checkpoints")).unwrap().next().unwrap().unwrap();
        let last = self.job_metric("lastCompletedCheckpointId", 1.0);
        fs::write(job.path().join(format!("chk-{}", last + 3.0)), "").unwrap();
        self.job_metric("numRestarts", 1.0);
        self.wait_for_checkpoints(3.0);
    }

    /// By then every source has read and committed, so every metric is registered.
    fn wait_for_checkpoints(&self, count: f64) {
        let completed = self.job_metric("numberOfCompletedCheckpoints", 0.0);
        self.job_metric("numberOfCompletedCheckpoints", completed + count);
    }

    fn job_metric(&self, name: &str, least: f64) -> f64 {
        wait_for_sample(&self.urls[0], &format!("flink_jobmanager_job_{name}{{"), least)
    }
}
