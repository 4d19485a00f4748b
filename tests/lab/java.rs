//! Class paths from Maven Central, and JVMs small enough to run several at once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{Process, cache};

/// BookKeeper's table service, which no run starts. It depends on a jar of tests that not every mirror has.
const UNUSED: &str = "<exclusions><exclusion>\
    <groupId>org.apache.bookkeeper</groupId><artifactId>statelib</artifactId>\
    </exclusion></exclusions>";

/// `java` with settings for a short life. Add flags, the main class and its arguments.
pub fn java(heap_megabytes: u32, class_path: &str) -> Command {
    java_from(Path::new("java"), heap_megabytes, class_path)
}

/// The `java` of the oldest installed JDK that is of this release or a later one.
pub fn installed_java(release: u32) -> PathBuf {
    let release_of = |home: &PathBuf| -> Option<u32> {
        let facts = fs::read_to_string(home.join("release")).ok()?;
        facts.split_once("JAVA_VERSION=\"")?.1.split(['.', '"']).next()?.parse().ok()
    };
    let homes = fs::read_dir("/usr/lib/jvm").unwrap().map(|entry| entry.unwrap().path());
    let home = homes.filter(|home| release_of(home) >= Some(release)).min_by_key(release_of);
    home.unwrap_or_else(|| panic!("this run needs Java {release} or later in /usr/lib/jvm")).join("bin/java")
}

/// As [`java`], with another program than the one on the `PATH`.
pub fn java_from(program: &Path, heap_megabytes: u32, class_path: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(format!("-Xmx{heap_megabytes}m"));
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]);
    command.args(["-cp", class_path]);
    command
}

/// The jars of `artifacts` and of all that they depend on, joined by `:`.
///
/// Both lists hold `group:artifact:version`. The POMs in `versions_from` settle which version of
/// a shared library is used, as they do in the system's own build. The result is cached by `name`.
pub fn class_path(name: &str, artifacts: &[&str], versions_from: &[&str]) -> String {
    let imports = dependencies(versions_from, "<type>pom</type><scope>import</scope>");
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>\
         <groupId>lab</groupId><artifactId>{name}</artifactId><version>0</version>\
         <dependencyManagement>{imports}</dependencyManagement>{}</project>",
        dependencies(artifacts, UNUSED),
    );
    let folder = cache().join("maven").join(name);
    let resolved = || {
        let path = fs::read_to_string(folder.join("class-path")).ok()?;
        path.split(':').all(|jar| Path::new(jar).exists()).then_some(path)
    };
    if fs::read_to_string(folder.join("pom.xml")).is_ok_and(|cached| cached == pom)
        && let Some(path) = resolved()
    {
        return path;
    }

    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("class-path"), "").unwrap();
    fs::write(folder.join("pom.xml"), pom).unwrap();
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "dependency:build-classpath", "-Dmdep.outputFile=class-path"]);
    Process::start(maven.current_dir(&folder), folder.join("maven.log")).finish();
    resolved().expect("Maven wrote no class path")
}

fn dependencies(coordinates: &[&str], extra: &str) -> String {
    let entries = coordinates.iter().map(|coordinate| {
        let [group, artifact, version] = coordinate.split(':').collect::<Vec<_>>()[..] else {
            panic!("{coordinate} is not group:artifact:version");
        };
        format!(
            "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>\
             <version>{version}</version>{extra}</dependency>"
        )
    });
    format!("<dependencies>{}</dependencies>", entries.collect::<String>())
}
