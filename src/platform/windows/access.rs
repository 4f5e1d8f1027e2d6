//! Sets and reads the access lists that keep files, folders and the pipe to their owner.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_permissions::constants::{AccessRights, AceType, SeObjectType, SecurityInformation};
use windows_permissions::utilities::current_process_sid;
use windows_permissions::wrappers::{
    ConvertSecurityDescriptorToStringSecurityDescriptor, GetNamedSecurityInfo, SetNamedSecurityInfo, SetSecurityInfo,
};
use windows_permissions::{Acl, LocalBox, SecurityDescriptor};

/// Everyone, Interactive, Authenticated Users, Users and Guests.
const GROUPS_OF_EVERY_USER: [&str; 5] = ["S-1-1-0", "S-1-5-4", "S-1-5-11", "S-1-5-32-545", "S-1-5-32-546"];
/// LocalSystem, Administrators, Creator Owner and Owner Rights. As root on Unix, the first two can read anything.
const TRUSTED: [&str; 4] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"];
/// In the language of security descriptors: new files and folders inherit the entry.
const INHERITED_BY_CONTENTS: &str = "OICI";

/// Full access for this user, the system and administrators, and none for others.
fn private_descriptor(flags: &str) -> io::Result<LocalBox<SecurityDescriptor>> {
    let user = current_process_sid()?.to_string();
    let entries = [user.as_str(), "SY", "BA"].map(|who| format!("(A;{flags};FA;;;{who})"));
    format!("D:P{}", entries.concat()).parse()
}

/// Also stops the path from inheriting its folder's entries.
fn set_list(path: &Path, descriptor: &SecurityDescriptor) -> io::Result<()> {
    let what = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
    SetNamedSecurityInfo(
        path,
        SeObjectType::SE_FILE_OBJECT,
        what,
        None,
        None,
        descriptor.dacl(),
        None,
    )
}

fn descriptor_of(path: &Path) -> io::Result<LocalBox<SecurityDescriptor>> {
    GetNamedSecurityInfo(path, SeObjectType::SE_FILE_OBJECT, SecurityInformation::Dacl)
}

/// `SecurityDescriptor::dacl` panics on a list that is there but null.
fn list_in(descriptor: &SecurityDescriptor) -> Option<&Acl> {
    let text = ConvertSecurityDescriptorToStringSecurityDescriptor(descriptor, SecurityInformation::Dacl).ok()?;
    let has_entries = text.to_string_lossy().contains('(');
    has_entries.then(|| descriptor.dacl()).flatten()
}

fn readers_of(path: &Path) -> io::Result<Vec<String>> {
    Ok(readers_in(&*descriptor_of(path)?))
}

/// The ids of the users and groups that may read a file, or a folder or what is made in it.
fn readers_in(descriptor: &SecurityDescriptor) -> Vec<String> {
    let Some(list) = list_in(descriptor) else {
        // With no list at all, as on a FAT disk, everyone may.
        return vec![GROUPS_OF_EVERY_USER[0].into()];
    };

    // The lowest bit is FILE_READ_DATA.
    let reading = AccessRights::Bit0 | AccessRights::GenericRead | AccessRights::GenericAll;
    let granted = (0..list.len())
        .filter_map(|index| list.get_ace(index))
        .filter(|entry| entry.ace_type() == AceType::ACCESS_ALLOWED_ACE_TYPE && entry.mask().intersects(reading));
    granted.filter_map(|entry| Some(entry.sid()?.to_string())).collect()
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)?;
    // Setting a list visits everything in the folder, which is too slow to repeat for each command.
    if is_private_dir(path) {
        return Ok(());
    }
    set_list(path, &*private_descriptor(INHERITED_BY_CONTENTS)?)
}

pub fn is_private_dir(path: &Path) -> bool {
    let (Ok(readers), Ok(user)) = (readers_of(path), current_process_sid()) else {
        return false;
    };
    let user = user.to_string();
    readers.iter().all(|id| *id == user || TRUSTED.contains(&id.as_str()))
}

pub fn is_readable_by_anyone(path: &Path) -> bool {
    let readers = readers_of(path).unwrap_or_default();
    readers.iter().any(|id| GROUPS_OF_EVERY_USER.contains(&id.as_str()))
}

/// Some disks keep no access lists, and a file must still be written there.
pub fn make_temp_file_private(path: &Path) {
    let _ = private_descriptor("").and_then(|descriptor| set_list(path, &descriptor));
}

pub fn copy_access(old: &Path, draft: &tempfile::NamedTempFile) -> io::Result<()> {
    match descriptor_of(old) {
        Ok(descriptor) if list_in(&descriptor).is_some() => set_list(draft.path(), &descriptor),
        _ => Ok(()),
    }
}

/// The handle must have been opened with the right to change its list.
pub(super) fn make_pipe_private(pipe: &mut impl AsRawHandle) -> io::Result<()> {
    let (kind, what) = (SeObjectType::SE_KERNEL_OBJECT, SecurityInformation::Dacl);
    SetSecurityInfo(pipe, kind, what, None, None, private_descriptor("")?.dacl(), None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_to_everyone(path: &Path) {
        let descriptor: LocalBox<SecurityDescriptor> = "D:P(A;;FA;;;WD)".parse().unwrap();
        set_list(path, &descriptor).unwrap();
    }

    #[test]
    fn only_entries_that_allow_reading_name_readers() {
        let mixed: LocalBox<SecurityDescriptor> = "D:(D;;FR;;;BG)(A;;FW;;;WD)(A;;FR;;;BU)(A;;GA;;;AU)".parse().unwrap();
        assert_eq!(readers_in(&mixed), ["S-1-5-32-545", "S-1-5-11"]);

        let unguarded: LocalBox<SecurityDescriptor> = "O:BA".parse().unwrap();
        assert_eq!(readers_in(&unguarded), ["S-1-1-0"]);

        let user = current_process_sid().unwrap().to_string();
        let private = private_descriptor(INHERITED_BY_CONTENTS).unwrap();
        assert_eq!(readers_in(&private), [&user, TRUSTED[0], TRUSTED[1]]);
    }

    #[test]
    fn a_folder_that_everyone_can_list_is_made_private() {
        let folder = tempfile::tempdir().unwrap();
        open_to_everyone(folder.path());
        assert!(!is_private_dir(folder.path()));

        create_private_dir(folder.path()).unwrap();
        assert!(is_private_dir(folder.path()));
    }

    #[test]
    fn a_draft_is_private_until_it_takes_the_list_of_the_file_that_it_replaces() {
        let [old, draft] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        open_to_everyone(old.path());
        open_to_everyone(draft.path());

        make_temp_file_private(draft.path());
        assert!(!is_readable_by_anyone(draft.path()));

        copy_access(old.path(), &draft).unwrap();
        assert!(is_readable_by_anyone(draft.path()));
    }
}
