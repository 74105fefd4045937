//! Job objects. A process's descendants are in its job, and Windows kills them all when the last handle closes.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::ptr::{null, null_mut};

use castctl_api::holder::Process;
use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::ERROR_MORE_DATA;
use windows_sys::Win32::Storage::FileSystem::READ_CONTROL;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, JOBOBJECT_BASIC_PROCESS_ID_LIST, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, OpenJobObjectW, QueryInformationJobObject,
    SetInformationJobObject,
};
use windows_sys::Win32::System::SystemServices::JOB_OBJECT_QUERY;
use windows_sys::Win32::System::Threading::PROCESS_QUERY_INFORMATION;

use super::process::{find_process, open_process};
use super::security::{Descriptor, check_owner};
use super::win32::{check_success, get_size, has_code, take_handle, to_wide};

pub(super) struct Job(pub OwnedHandle);

/// It is global, so that a process in another logon session finds it.
fn format_name(tag: u64) -> Vec<u16> {
    to_wide(format!(r"Global\castctl-job-{tag:x}"))
}

impl Job {
    /// A job that no process can leave, and that ends its processes when it is dropped.
    pub fn create_tagged(tag: u64) -> io::Result<Self> {
        let descriptor = Descriptor::build_private(false)?;
        // SAFETY: the name ends with NUL, `descriptor` outlives the call, and that opens a handle.
        let handle = unsafe { take_handle(CreateJobObjectW(&descriptor.to_attributes(), format_name(tag).as_ptr())) }?;
        let job = Self(check_owner(handle, "its job object")?);
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE).map(|()| job)
    }

    fn open_tagged(tag: u64) -> io::Result<Self> {
        // SAFETY: the name ends with NUL, and the call opens a handle.
        let handle =
            unsafe { take_handle(OpenJobObjectW(JOB_OBJECT_QUERY | READ_CONTROL, 0, format_name(tag).as_ptr())) };
        check_owner(handle?, "its job object").map(Self)
    }

    /// A job for a child that is running already. It kills the child when it is dropped, unless that has exited.
    fn create_around(child: Option<RawHandle>, limits: u32) -> io::Result<Self> {
        // SAFETY: both arguments are optional, and the call opens a handle.
        let job = Self(unsafe { take_handle(CreateJobObjectW(null(), null())) }?);
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | limits)?;
        // SAFETY: the caller's `Child` keeps its handle open.
        child.map(|child| unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), child) });
        Ok(job)
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (data, size) = ((&raw const limits).cast(), get_size::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>());
        // SAFETY: `data` is the structure of that class.
        check_success(unsafe {
            SetInformationJobObject(self.0.as_raw_handle(), JobObjectExtendedLimitInformation, data, size)
        })
    }

    /// Those that are alive. Of a larger job, it lists 4,096 at a time.
    pub fn list_processes(&self) -> io::Result<Vec<Process>> {
        // The first word has the two counts.
        let mut words = vec![0_usize; 4097].into_boxed_slice();
        let (list, size) = (words.as_mut_ptr().cast::<JOBOBJECT_BASIC_PROCESS_ID_LIST>(), get_size::<[usize; 4097]>());
        // SAFETY: `words` has that size, and the alignment of the structure.
        let count = unsafe {
            let class = JobObjectBasicProcessIdList;
            check_success(QueryInformationJobObject(self.0.as_raw_handle(), class, list.cast(), size, null_mut()))
                .or_else(|error| if has_code(&error, ERROR_MORE_DATA) { Ok(()) } else { Err(error) })?;
            (*list).NumberOfProcessIdsInList as usize
        };
        let processes = words[1..].iter().take(count).filter_map(|pid| find_process((*pid).try_into().ok()?));
        // A pid may have been reused since the query.
        Ok(processes.filter(|it| JobMember::open(it.pid).is_some_and(|member| member.is_in(Some(self)))).collect())
    }
}

/// A process that is in some job.
pub struct JobMember(OwnedHandle);

impl JobMember {
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self(open_process(pid, PROCESS_QUERY_INFORMATION).ok()?)).filter(|member| member.is_in(None))
    }

    /// With no `job`, whether it is in any.
    fn is_in(&self, job: Option<&Job>) -> bool {
        let (job, mut is_member) = (job.map_or(null_mut(), |job| job.0.as_raw_handle()), 0);
        // SAFETY: both handles are open.
        unsafe { IsProcessInJob(self.0.as_raw_handle(), job, &raw mut is_member) };
        is_member != 0
    }

    pub fn is_in_job(&self, tag: u64) -> bool {
        Job::open_tagged(tag).is_ok_and(|job| self.is_in(Some(&job)))
    }
}

pub fn list_own_descendants(tag: u64) -> Vec<Process> {
    find_tagged_processes(tag, None).unwrap_or_default()
}

/// The processes of the job `tag`, and `agent` if it is alive. A job outlives its holder only while another process has
/// it open.
pub fn find_tagged_processes(tag: u64, agent: Option<Process>) -> io::Result<Vec<Process>> {
    let mut processes = match Job::open_tagged(tag) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        job => job?.list_processes()?,
    };
    processes.extend(agent.filter(|agent| find_process(agent.pid) == Some(*agent)));
    Ok(processes)
}

/// Kills a helper and its descendants when it is dropped.
pub struct Group(Job);

impl Group {
    /// Starts a helper with no window.
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        super::program::detach(&mut command);
        let child = command.spawn()?;
        let job = Job::create_around(child.raw_handle(), 0)?;
        Ok((child, Self(job)))
    }

    /// Leaves the daemons that the helper has started.
    pub fn release(self) {
        let _ = self.0.set_limits(0);
    }
}

/// Starts a child that ends when this process does.
pub fn spawn_dependent(command: &mut Command) -> io::Result<Child> {
    if !super::stdio::has_console() {
        super::program::detach(command);
    }
    let child = command.spawn()?;
    // The handle must stay open until this process exits.
    std::mem::forget(Job::create_around(child.raw_handle(), 0)?);
    Ok(child)
}

/// Runs `command` as a child that ends with this process, and exits with its code. It returns only an error.
pub fn replace_process(mut command: std::process::Command) -> io::Error {
    let mut run = || {
        let mut child = command.spawn()?;
        let _job = Job::create_around(Some(child.as_raw_handle()), JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK)?;
        // SAFETY: without a handler, it only makes this process ignore Ctrl-C, which is for the child to handle.
        unsafe { SetConsoleCtrlHandler(None, 1) };
        child.wait()
    };
    run().map_or_else(|error| error, |status| std::process::exit(status.code().unwrap_or(1)))
}
