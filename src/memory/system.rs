//! How much memory the container or the machine has. Only Linux is asked.

#[cfg(target_os = "linux")]
pub use linux::available;

#[cfg(not(target_os = "linux"))]
pub fn available() -> Option<usize> {
    None
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;

    use procfs::process::{MountInfo, MountInfos};
    use procfs::{FromRead, Meminfo, ProcessCGroup, ProcessCGroups};

    /// The least of the machine's memory and the limits of this process's control groups, in bytes.
    pub fn available() -> Option<usize> {
        let machine = Meminfo::from_file("/proc/meminfo").ok().map(|memory| memory.mem_total);
        let least = machine.into_iter().chain(cgroup_limit(Path::new("/proc/self"))).min()?;
        usize::try_from(least).ok()
    }

    fn cgroup_limit(process: &Path) -> Option<u64> {
        let groups = ProcessCGroups::from_file(process.join("cgroup")).ok()?.0;
        let mounts = MountInfos::from_file(process.join("mountinfo")).ok()?;
        mounts.iter().flat_map(|mount| groups.iter().filter_map(|group| limit_under(mount, group))).min()
    }

    /// The limit of a group, if this is where its memory controller is mounted.
    fn limit_under(mount: &MountInfo, group: &ProcessCGroup) -> Option<u64> {
        let controls_memory = group.controllers.iter().any(|controller| controller == "memory");
        let file = match mount.fs_type.as_str() {
            "cgroup2" if group.hierarchy == 0 => "memory.max",
            "cgroup" if controls_memory && mount.super_options.contains_key("memory") => {
                "memory.limit_in_bytes"
            }
            _ => return None,
        };
        // A container may see only its own part of the tree. The limits of a group's parents bind it too.
        let below_mount = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        let limit = |group: &Path| {
            std::fs::read_to_string(mount.mount_point.join(group).join(file)).ok()?.trim().parse().ok()
        };
        below_mount.ancestors().filter_map(limit).min()
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        const V1: &str = "cgroup cgroup rw,memory";
        const V2: &str = "cgroup2 cgroup2 rw";

        /// The limit of a process in `groups`, when the tree below `root` is mounted and holds `files`.
        fn limit(groups: &str, root: &str, kind: &str, files: &[(&str, &str)]) -> Option<u64> {
            let folder = tempfile::tempdir().unwrap();
            let mount = format!("37 36 0:33 {root} {} rw - {kind}\n", folder.path().display());
            for (name, text) in [("cgroup", groups), ("mountinfo", &mount)].iter().chain(files) {
                let path = folder.path().join(name);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            }
            cgroup_limit(folder.path())
        }

        #[test]
        fn version_2_gives_the_least_limit_of_the_group_and_its_parents() {
            assert_eq!(limit("0::/\n", "/", V2, &[("memory.max", "536870912\n")]), Some(512 << 20));
            assert_eq!(limit("0::/\n", "/", V2, &[("memory.max", "max\n")]), None);
            let files =
                [("pod/memory.max", "100\n"), ("pod/own/memory.max", "max\n"), ("other/memory.max", "1")];
            assert_eq!(limit("0::/pod/own\n", "/", V2, &files), Some(100));
        }

        #[test]
        fn version_1_is_read_where_the_memory_controller_is_mounted() {
            let groups = "4:memory:/docker/a\n3:cpu,cpuacct:/other\n0::/\n";
            assert_eq!(limit(groups, "/docker/a", V1, &[("memory.limit_in_bytes", "200\n")]), Some(200));
            let files = [
                ("memory.limit_in_bytes", "9223372036854771712\n"),
                ("docker/a/memory.limit_in_bytes", "300\n"),
                ("other/memory.limit_in_bytes", "1\n"),
            ];
            assert_eq!(limit(groups, "/", V1, &files), Some(300));
            assert_eq!(limit(groups, "/", "cgroup cgroup rw,cpu", &files), None);
        }

        #[test]
        fn this_machine_has_some_memory() {
            assert!(available().unwrap() > 32 << 20);
        }
    }
}
