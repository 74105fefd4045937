//! Users, and the security descriptors that give an object to its owner alone.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW, ConvertSidToStringSidW,
    ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo, SDDL_REVISION_1, SE_KERNEL_OBJECT,
    SE_OBJECT_TYPE, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl, GetTokenInformation, OBJECT_SECURITY_INFORMATION,
    OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID, SECURITY_ATTRIBUTES,
    TOKEN_INFORMATION_CLASS, TOKEN_QUERY, TokenElevation, TokenUser, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{check_success, get_size, take_handle, take_string, to_wide};

/// The SDDL names of the system and of the administrators, whom no ACL can keep out.
const PRIVILEGED_TRUSTEES: [&str; 2] = ["SY", "BA"];

struct Identity {
    sid: String,
    is_elevated: bool,
}

/// # Safety
///
/// `process` must be an open process.
unsafe fn read_identity(process: HANDLE) -> io::Result<Identity> {
    let (mut token, mut sid, mut buffer) = (null_mut(), null_mut(), [0_usize; 32]);
    // SAFETY: `buffer` is aligned for both structures, and has room for the longest SID behind its pointer.
    unsafe {
        check_success(OpenProcessToken(process, TOKEN_QUERY, &raw mut token))?;
        let token = take_handle(token)?;
        let mut read = |class: TOKEN_INFORMATION_CLASS, size: u32| {
            let data = buffer.as_mut_ptr();
            check_success(GetTokenInformation(token.as_raw_handle(), class, data.cast(), size, &mut 0)).map(|()| data)
        };
        let is_elevated = *read(TokenElevation, get_size::<u32>())?.cast::<u32>() != 0;
        let user = *read(TokenUser, get_size::<[usize; 32]>())?.cast::<PSID>();
        check_success(ConvertSidToStringSidW(user, &raw mut sid))?;
        Ok(Identity { sid: take_string(sid), is_elevated })
    }
}

static OWN_IDENTITY: LazyLock<Identity> = LazyLock::new(|| {
    // SAFETY: the handle of the current process is always open.
    unsafe { read_identity(GetCurrentProcess()) }.expect("a process can read its own token")
});

/// The SID of this process's user.
pub fn get_user_id() -> String {
    OWN_IDENTITY.sid.clone()
}

/// Whether `process` is of this user, and would gain no elevation by commanding this process.
pub fn is_trusted(process: &OwnedHandle) -> bool {
    // SAFETY: the handle is open.
    let identity = unsafe { read_identity(process.as_raw_handle()) };
    identity.is_ok_and(|it| it.sid == OWN_IDENTITY.sid && (it.is_elevated || !OWN_IDENTITY.is_elevated))
}

pub struct Descriptor(PSECURITY_DESCRIPTOR);

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: both constructors get it from `LocalAlloc`.
        unsafe { LocalFree(self.0) };
    }
}

impl Descriptor {
    /// For an object of this user that nobody else can open. A directory's entries inherit it.
    pub fn build_private(is_directory: bool) -> io::Result<Self> {
        let (sid, rights) = (&OWN_IDENTITY.sid, if is_directory { "OICI;FA" } else { ";GA" });
        let (text, mut descriptor) = (to_wide(format!("O:{sid}D:P(A;{rights};;;{sid})")), null_mut());
        // SAFETY: `text` ends with NUL.
        check_success(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut descriptor,
                null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    /// The owner and the ACL of an open object.
    pub fn read(object: &impl AsRawHandle, object_type: SE_OBJECT_TYPE) -> io::Result<Self> {
        let (parts, mut descriptor) = (OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, null_mut());
        let (handle, result) = (object.as_raw_handle(), &raw mut descriptor);
        // SAFETY: the handle is open, and the other results are optional.
        match unsafe {
            GetSecurityInfo(handle, object_type, parts, null_mut(), null_mut(), null_mut(), null_mut(), result)
        } {
            0 => Ok(Self(descriptor)),
            code => Err(io::Error::from_raw_os_error(code.cast_signed())),
        }
    }

    /// They point into `self`.
    pub fn to_attributes(&self) -> SECURITY_ATTRIBUTES {
        let size = get_size::<SECURITY_ATTRIBUTES>();
        SECURITY_ATTRIBUTES { nLength: size, lpSecurityDescriptor: self.0, bInheritHandle: 0 }
    }

    /// One part in SDDL, without its prefix. A well-known SID has its alias there.
    fn format_part(&self, part: OBJECT_SECURITY_INFORMATION) -> io::Result<String> {
        let mut text = null_mut();
        // SAFETY: the descriptor is valid, and a success has allocated `text`.
        unsafe {
            let convert = ConvertSecurityDescriptorToStringSecurityDescriptorW;
            check_success(convert(self.0, SDDL_REVISION_1, part, &raw mut text, null_mut()))?;
            Ok(take_string(text).split_once(':').unwrap_or_default().1.into())
        }
    }

    fn is_own_trustee(name: &str) -> io::Result<bool> {
        let own_name = Self::build_private(false)?.format_part(OWNER_SECURITY_INFORMATION)?;
        Ok(name == own_name || PRIVILEGED_TRUSTEES.contains(&name))
    }

    /// An elevated process of this user creates objects that the administrators own, so those count too.
    pub fn is_owned(&self) -> io::Result<bool> {
        Self::is_own_trustee(&self.format_part(OWNER_SECURITY_INFORMATION)?)
    }

    /// Whether its ACL names no other user. A missing ACL allows everyone.
    pub fn is_private(&self) -> io::Result<bool> {
        let acl = self.format_part(DACL_SECURITY_INFORMATION)?;
        let mut trustees = acl.split('(').skip(1).map(|entry| entry.trim_end_matches(')').rsplit(';').next());
        trustees.try_fold(acl.contains('('), |is_private, name| {
            Ok(is_private && Self::is_own_trustee(name.unwrap_or_default())?)
        })
    }

    /// Gives its ACL to the object with the NUL-terminated `name`, and to those that inherit from that.
    pub fn apply_acl(&self, name: &[u16], object_type: SE_OBJECT_TYPE) -> io::Result<()> {
        let is_protected = self.format_part(DACL_SECURITY_INFORMATION)?.starts_with('P');
        let parts = DACL_SECURITY_INFORMATION
            | if is_protected { PROTECTED_DACL_SECURITY_INFORMATION } else { UNPROTECTED_DACL_SECURITY_INFORMATION };
        let mut acl = null_mut();
        // SAFETY: `acl` points into the descriptor, which outlives both calls.
        unsafe {
            check_success(GetSecurityDescriptorDacl(self.0, &mut 0, &raw mut acl, &mut 0))?;
            match SetNamedSecurityInfoW(name.as_ptr(), object_type, parts, null_mut(), null_mut(), acl, null()) {
                0 => Ok(()),
                code => Err(io::Error::from_raw_os_error(code.cast_signed())),
            }
        }
    }
}

/// Fails unless this user owns `object`. Names of pipes, jobs and events are global, so another user can take one.
pub fn check_owner<T: AsRawHandle>(object: T, description: &str) -> io::Result<T> {
    if Descriptor::read(&object, SE_KERNEL_OBJECT)?.is_owned()? {
        return Ok(object);
    }
    Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{description} belongs to another user")))
}
