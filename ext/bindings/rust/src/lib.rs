//! Range aggregates over streams, as a SQLite extension that is linked into the program.
//!
//! ```
//! let db = rusqlite::Connection::open_in_memory()?;
//! sqlite_rangeover::load(&db)?;
//! db.execute_batch("CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t)")?;
//! # Ok::<(), rusqlite::Error>(())
//! ```

use std::ffi::{c_char, c_int, c_void, CStr};
use std::ptr;

use rusqlite::{ffi, Connection, Error, Result};

extern "C" {
    fn sqlite3_rangeover_init(
        db: *mut ffi::sqlite3,
        error: *mut *mut c_char,
        api: *const c_void,
    ) -> c_int;
}

/// Adds rangeover to a connection. Call it on each one that uses a stream or a view. A second call
/// does nothing.
pub fn load(db: &Connection) -> Result<()> {
    let mut error = ptr::null_mut();
    // SAFETY: the handle is open while `db` is borrowed, and a linked-in library takes no `api`.
    let code = unsafe { sqlite3_rangeover_init(db.handle(), &mut error, ptr::null()) };
    if code == ffi::SQLITE_OK {
        return Ok(());
    }
    // SAFETY: a message is a C string from sqlite3_malloc, which is the caller's to free.
    let message = (!error.is_null()).then(|| unsafe {
        let text = CStr::from_ptr(error).to_string_lossy().into_owned();
        ffi::sqlite3_free(error.cast());
        text
    });
    Err(Error::SqliteFailure(ffi::Error::new(code), message))
}
