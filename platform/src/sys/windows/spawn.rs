//! Starts a process in a job or on a pseudoconsole, with no inherited handles but its streams. `Command` can do none of
//! that.

use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation};
use windows_sys::Win32::System::Console::{HPCON, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DETACHED_PROCESS,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
    PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::job::Job;
use super::program::{get_system_program, is_batch_file};
use super::stdio::open_null_device;
use super::win32::{check_success, get_size, take_handle, to_wide};
use crate::sys::batch::build_batch_line;
use crate::sys::command_line::join_arguments;

/// The limit of `CreateProcessW`, with the NUL.
const MAX_LINE_UNITS: usize = 32_767;

#[derive(Default)]
pub(super) struct SpawnOptions<'a> {
    /// Standard input, output and error. Without them it uses its console.
    pub streams: Option<&'a [OwnedHandle; 3]>,
    /// The process is in it before it runs.
    pub job: Option<&'a Job>,
    pub console: Option<HPCON>,
    pub flags: u32,
}

struct AttributeList(Vec<usize>);

impl AttributeList {
    fn new(count: u32) -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: the first call only reports the size, which the second one gets.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), count, 0, &raw mut size);
            let mut words = vec![0_usize; size.div_ceil(size_of::<usize>())];
            check_success(InitializeProcThreadAttributeList(words.as_mut_ptr().cast(), count, 0, &raw mut size))?;
            Ok(Self(words))
        }
    }

    /// # Safety
    ///
    /// `value` must be what `attribute` takes, and stay valid until the process is created.
    unsafe fn set_attribute(&mut self, attribute: u32, value: *const c_void, size: usize) -> io::Result<()> {
        let list = self.0.as_mut_ptr().cast();
        // SAFETY: the list is initialised.
        check_success(unsafe {
            UpdateProcThreadAttribute(list, 0, attribute as usize, value, size, null_mut(), null())
        })
    }
}

impl Drop for AttributeList {
    fn drop(&mut self) {
        // SAFETY: the list is initialised.
        unsafe { DeleteProcThreadAttributeList(self.0.as_mut_ptr().cast()) };
    }
}

fn to_text(word: &OsStr) -> io::Result<&str> {
    let text = word.to_str().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| io::Error::other("an argument or a variable contains NUL, or is not Unicode"))
}

/// The executable, and its command line.
fn build_line(command: &Command) -> io::Result<(PathBuf, Vec<u16>)> {
    let program = Path::new(command.get_program());
    if !program.is_absolute() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let words = [program.as_os_str()].into_iter().chain(command.get_args()).map(to_text);
    let words = words.collect::<io::Result<Vec<_>>>()?;
    if is_batch_file(program) {
        return Ok((get_system_program("cmd.exe"), to_wide(build_batch_line(&words).map_err(io::Error::other)?)));
    }
    let line = to_wide(join_arguments(words));
    if line.len() > MAX_LINE_UNITS {
        return Err(io::Error::other(format!(
            "its arguments exceed the {MAX_LINE_UNITS} characters that Windows takes"
        )));
    }
    Ok((program.into(), line))
}

/// `Command` has sorted the names without case, as Windows requires.
fn build_environment(command: &Command) -> io::Result<Vec<u16>> {
    let mut block = Vec::new();
    for (name, value) in command.get_envs() {
        block.extend(to_wide(format!("{}={}", to_text(name)?, to_text(value.unwrap_or_default())?)));
    }
    block.extend([0, 0]);
    Ok(block)
}

/// `command` must come from [`super::build_command`]. Returns the process and its pid.
pub(super) fn create_process(command: &Command, options: &SpawnOptions) -> io::Result<(OwnedHandle, u32)> {
    let ((program, mut line), environment) = (build_line(command)?, build_environment(command)?);
    let (program, directory) = (to_wide(program), command.get_current_dir().map(to_wide));
    // With invalid ones, the process takes those of its console, and not this process's own.
    let streams = options.streams.map_or([INVALID_HANDLE_VALUE; 3], |it| it.each_ref().map(AsRawHandle::as_raw_handle));
    let (job, mut attributes) = (options.job.map(|job| job.0.as_raw_handle()), AttributeList::new(3)?);
    let (mut startup, mut created) = (STARTUPINFOEXW::default(), PROCESS_INFORMATION::default());
    // SAFETY: all handles are open, all strings end with NUL, and all values outlive the creation.
    unsafe {
        if options.streams.is_some() {
            for stream in streams {
                check_success(SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
            }
            attributes.set_attribute(
                PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                streams.as_ptr().cast(),
                size_of_val(&streams),
            )?;
        }
        if let Some(job) = &job {
            let jobs = std::ptr::from_ref(job).cast();
            attributes.set_attribute(PROC_THREAD_ATTRIBUTE_JOB_LIST, jobs, size_of::<HANDLE>())?;
        }
        if let Some(console) = options.console {
            attributes.set_attribute(PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, console as _, size_of::<HPCON>())?;
            // A child inherits that Ctrl-C is ignored.
            SetConsoleCtrlHandler(None, 0);
        }
        let info = &mut startup.StartupInfo;
        (info.cb, info.dwFlags) = (get_size::<STARTUPINFOEXW>(), STARTF_USESTDHANDLES);
        [info.hStdInput, info.hStdOutput, info.hStdError] = streams;
        startup.lpAttributeList = attributes.0.as_mut_ptr().cast();
        check_success(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            options.streams.is_some().into(),
            options.flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            environment.as_ptr().cast(),
            directory.as_ref().map_or(null(), Vec::as_ptr),
            (&raw const startup).cast(),
            &raw mut created,
        ))?;
        drop(take_handle(created.hThread));
        Ok((take_handle(created.hProcess)?, created.dwProcessId))
    }
}

/// Starts a process that has no console, and outlives this one. A stream that is not given is the null device.
#[expect(clippy::needless_pass_by_value, reason = "it has the signature of the one for Unix")]
pub fn spawn_daemon(
    command: tokio::process::Command,
    stdin: Option<OwnedHandle>,
    stderr: Option<OwnedHandle>,
) -> io::Result<()> {
    let [stdin, stdout, stderr] = [stdin, None, stderr].map(|stream| stream.map_or_else(open_null_device, Ok));
    let streams = [stdin?, stdout?, stderr?];
    let spawn = |flags| {
        let options = SpawnOptions { streams: Some(&streams), flags: DETACHED_PROCESS | flags, ..Default::default() };
        create_process(command.as_std(), &options).map(drop)
    };
    // A terminal or an SSH server may end its job when it closes. Not every job can be left.
    spawn(CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn(0))
}
