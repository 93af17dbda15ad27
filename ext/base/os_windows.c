/* The "Operating system" part of base.h, for Windows 10 and later. os.c has it for POSIX. */
#include "base/base.h"

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOUSER
#include <windows.h>

/* ---- Clocks and threads ---------------------------------------------------------------------- */

int64_t os_wall_nanos(void) {
    const int64_t ticks_before_1970 = 116444736000000000; /* of 100 ns, since 1601 */
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return (((int64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - ticks_before_1970) * 100;
}

int64_t os_steady_micros(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (int64_t)((Wide)ticks.QuadPart * 1000000 / rate.QuadPart);
}

/* The shortest real sleep may take 16 ms, so a shorter one only yields. */
void os_sleep(int micros) {
    Sleep((DWORD)micros / 1000);
}

void os_yield(void) {
    SwitchToThread();
}

/* ---- Paths ----------------------------------------------------------------------------------- */

enum { MAX_PATH_UNITS = 2048 };

/* A path in UTF-16. One that cannot be converted is empty, and so names nothing. */
typedef struct {
    wchar_t text[MAX_PATH_UNITS];
} SystemPath;

static SystemPath system_path(const char *path) {
    SystemPath out;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, out.text, MAX_PATH_UNITS))
        out.text[0] = 0;
    return out;
}

static HANDLE open_handle(const char *path, DWORD access, DWORD flags) {
    return CreateFileW(system_path(path).text, access,
                       FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, OPEN_EXISTING,
                       flags, NULL);
}

static bool was_not_found(void) {
    DWORD code = GetLastError();
    return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND ||
           code == ERROR_INVALID_NAME;
}

/* ---- The system's own files ------------------------------------------------------------------ */

/* Windows has no zone database, so the usual place is beside the file that holds this code. */
static void find_zones_beside_library(SystemPath *out) {
    static const wchar_t NAME[] = L"zoneinfo";
    HMODULE library = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                           GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       NAME, &library);
    DWORD size = GetModuleFileNameW(library, out->text, MAX_PATH_UNITS - COUNT_OF(NAME));
    while (size > 0 && out->text[size - 1] != L'\\')
        size--;
    memcpy(out->text + size, NAME, sizeof NAME);
}

const char *os_zone_folder(void) {
    static _Thread_local char folder[3 * MAX_PATH_UNITS];
    SystemPath found;
    DWORD size = GetEnvironmentVariableW(L"TZDIR", found.text, MAX_PATH_UNITS);
    if (size == 0 || size >= MAX_PATH_UNITS)
        find_zones_beside_library(&found);
    WideCharToMultiByte(CP_UTF8, 0, found.text, -1, folder, sizeof folder, NULL, NULL);
    return folder;
}

OsKind os_kind(const char *path) {
    DWORD attributes = GetFileAttributesW(system_path(path).text);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return was_not_found() ? OS_NOTHING : OS_OTHER;
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? OS_FOLDER : OS_OTHER;
}

/* Windows ignores case by itself. */
void os_match_case(char *path, size_t start) {
    (void)path, (void)start;
}

static int refuse_unreadable(const char *path, char **error) {
    return fail(error, SQLITE_ERROR, "cannot read %s: Windows error %lu", path, GetLastError());
}

static int read_open_file(HANDLE file, const char *path, size_t limit, Bytes *out, char **error) {
    size_t size;
    DWORD got;
    /* Every folder seems to hold devices such as CON, and reading one would wait for ever. */
    if (GetFileType(file) != FILE_TYPE_DISK || !os_size((OsFile)file, &size))
        return fail(error, SQLITE_ERROR, "cannot read %s: it is not a plain file", path);
    size = size < limit ? size : limit;
    TRY(array_reserve(out, size + 1));
    if (!ReadFile(file, out->items, (DWORD)size, &got, NULL))
        return refuse_unreadable(path, error);
    out->count = got;
    return SQLITE_OK;
}

int os_read_file(const char *path, size_t limit, Bytes *out, char **error) {
    HANDLE file = open_handle(path, GENERIC_READ, 0);
    if (file == INVALID_HANDLE_VALUE)
        return refuse_unreadable(path, error);
    int rc = read_open_file(file, path, limit, out, error);
    CloseHandle(file);
    return rc;
}

/* ---- Who may use a file ---------------------------------------------------------------------- */

typedef struct {
    PSECURITY_DESCRIPTOR descriptor; /* from sqlite3_malloc; the others point into it */
    PSID owner;
    PACL list; /* NULL allows everything, as on a FAT volume */
} Permissions;

/* The descriptor is NULL if they cannot be read. */
static Permissions read_permissions(HANDLE file, SECURITY_INFORMATION parts) {
    Permissions out = {0};
    DWORD size = 0;
    BOOL present = false, defaulted;
    GetKernelObjectSecurity(file, parts, NULL, 0, &size);
    out.descriptor = sqlite3_malloc64(size);
    if (out.descriptor && GetKernelObjectSecurity(file, parts, out.descriptor, size, &size) &&
        GetSecurityDescriptorOwner(out.descriptor, &out.owner, &defaulted) &&
        GetSecurityDescriptorDacl(out.descriptor, &present, &out.list, &defaulted))
        return out;
    sqlite3_free(out.descriptor);
    return (Permissions){0};
}

static Permissions read_permissions_at(const char *path, SECURITY_INFORMATION parts) {
    HANDLE file = open_handle(path, READ_CONTROL, 0);
    if (file == INVALID_HANDLE_VALUE)
        return (Permissions){0};
    Permissions out = read_permissions(file, parts);
    CloseHandle(file);
    return out;
}

static bool is_owner_or_system(PSID user, const Permissions *database) {
    return (database->owner && EqualSid(user, database->owner)) ||
           IsWellKnownSid(user, WinLocalSystemSid) ||
           IsWellKnownSid(user, WinBuiltinAdministratorsSid);
}

/*
** The lists must be the same, but for where each rule was inherited from. A file's owner can change
** its list, so that may be a stranger only if the database has other writers than its own owner.
*/
static bool are_permissions_alike(const Permissions *file, const Permissions *database) {
    if (!database->list)
        return true;
    if (!file->list || file->list->AceCount != database->list->AceCount)
        return false;
    bool owner_may_write = file->owner && is_owner_or_system(file->owner, database);
    for (DWORD i = 0; i < file->list->AceCount; i++) {
        ACCESS_ALLOWED_ACE *a, *b;
        if (!GetAce(file->list, i, (void **)&a) || !GetAce(database->list, i, (void **)&b) ||
            a->Header.AceType != b->Header.AceType || a->Header.AceSize != b->Header.AceSize ||
            memcmp(&a->Mask, &b->Mask, a->Header.AceSize - sizeof a->Header) != 0)
            return false;
        owner_may_write |= b->Header.AceType == ACCESS_ALLOWED_ACE_TYPE &&
                           (b->Mask & FILE_WRITE_DATA) &&
                           !is_owner_or_system(&b->SidStart, database);
    }
    return owner_may_write;
}

bool os_is_as_private(OsFile file, const char *database) {
    BY_HANDLE_FILE_INFORMATION status;
    if (!GetFileInformationByHandle((HANDLE)file, &status) || status.nNumberOfLinks != 1 ||
        (status.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)))
        return false;
    SECURITY_INFORMATION parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    Permissions own = read_permissions((HANDLE)file, parts);
    Permissions wanted = read_permissions_at(database, parts);
    bool alike = own.descriptor && wanted.descriptor && are_permissions_alike(&own, &wanted);
    sqlite3_free(own.descriptor);
    sqlite3_free(wanted.descriptor);
    return alike;
}

/* ---- Files beside a database ----------------------------------------------------------------- */

bool os_is_exposed(const char *path, const char *database) {
    OsFile file = (OsFile)open_handle(path, READ_CONTROL | FILE_READ_ATTRIBUTES,
                                      FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS);
    bool exposed = file == OS_NO_FILE ? !was_not_found() : !os_is_as_private(file, database);
    os_close(&file);
    return exposed;
}

/* Comparing permissions is slow, and costs wine a descriptor until the database is unlocked. */
OsFile os_open(const char *path, const char *database, uint64_t *checked) {
    OsFile file = (OsFile)open_handle(path, GENERIC_READ, FILE_FLAG_OPEN_REPARSE_POINT);
    if (file == OS_NO_FILE)
        return file;
    BY_HANDLE_FILE_INFORMATION status;
    uint64_t number = 0; /* on its volume, if that is known */
    if (GetFileInformationByHandle((HANDLE)file, &status))
        number = (uint64_t)status.nFileIndexHigh << 32 | status.nFileIndexLow;
    if ((number && number == *checked) || os_is_as_private(file, database))
        *checked = number;
    else
        os_close(&file);
    return file;
}

/* The file gets the database's list, protected so that the folder's rules are not added to it. */
OsFile os_create(const char *path, const char *database) {
    Permissions wanted = read_permissions_at(database, DACL_SECURITY_INFORMATION);
    if (!wanted.descriptor)
        return OS_NO_FILE;
    SetSecurityDescriptorControl(wanted.descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
    SECURITY_ATTRIBUTES security = {sizeof security, wanted.descriptor, false};
    HANDLE file = CreateFileW(system_path(path).text, GENERIC_READ | GENERIC_WRITE,
                              FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, &security,
                              CREATE_NEW, FILE_FLAG_OPEN_REPARSE_POINT, NULL);
    sqlite3_free(wanted.descriptor);
    return (OsFile)file;
}

void os_close(OsFile *file) {
    if (*file != OS_NO_FILE)
        CloseHandle((HANDLE)*file);
    *file = OS_NO_FILE;
}

/* It tries for a while, as virus scanners and indexers open the files that have just changed. */
bool os_remove(const char *path) {
    enum { ATTEMPTS = 10, PAUSE_MILLIS = 25 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (DeleteFileW(system_path(path).text) || os_kind(path) != OS_OTHER)
            return true;
        Sleep(PAUSE_MILLIS);
    }
    return false;
}

/* Windows has no call for this. */
void os_sync_removal(const char *path) {
    (void)path;
}

bool os_size(OsFile file, size_t *out) {
    FILE_STANDARD_INFO status;
    if (!GetFileInformationByHandleEx((HANDLE)file, FileStandardInfo, &status, sizeof status) ||
        status.DeletePending || status.NumberOfLinks == 0)
        return false;
    *out = (size_t)status.EndOfFile.QuadPart;
    return (uint64_t)status.EndOfFile.QuadPart <= SIZE_MAX / 4;
}

bool os_write(OsFile file, size_t offset, Slice bytes) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)((uint64_t)offset >> 32)};
    DWORD written;
    return WriteFile((HANDLE)file, bytes.data, (DWORD)bytes.size, &written, &place) &&
           written == bytes.size;
}

void os_shorten(const char *path, size_t size) {
    OsFile file = (OsFile)open_handle(path, GENERIC_WRITE, FILE_FLAG_OPEN_REPARSE_POINT);
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
    if (file != OS_NO_FILE)
        SetFileInformationByHandle((HANDLE)file, FileEndOfFileInfo, &end, sizeof end);
    os_close(&file);
}

bool os_adopt(OsFile opened, OsFile expected) {
    BY_HANDLE_FILE_INFORMATION a, b;
    return GetFileInformationByHandle((HANDLE)opened, &a) &&
           GetFileInformationByHandle((HANDLE)expected, &b) &&
           a.dwVolumeSerialNumber == b.dwVolumeSerialNumber &&
           a.nFileIndexHigh == b.nFileIndexHigh && a.nFileIndexLow == b.nFileIndexLow;
}

int os_try_lock(OsFile file, bool exclusive) {
    DWORD flags = LOCKFILE_FAIL_IMMEDIATELY | (exclusive ? LOCKFILE_EXCLUSIVE_LOCK : 0);
    if (LockFileEx((HANDLE)file, flags, 0, 1, 0, &(OVERLAPPED){0}))
        return SQLITE_OK;
    return GetLastError() == ERROR_LOCK_VIOLATION ? SQLITE_BUSY : SQLITE_IOERR_LOCK;
}

void os_unlock(OsFile file) {
    UnlockFileEx((HANDLE)file, 0, 1, 0, &(OVERLAPPED){0});
}

bool os_map(OsFile file, size_t size, Slice *map) {
    if (size <= map->size)
        return true;
    os_unmap(map);
    HANDLE section = CreateFileMappingW((HANDLE)file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section)
        return false;
    void *start = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
    CloseHandle(section);
    if (start)
        *map = (Slice){start, size};
    return start != NULL;
}

void os_unmap(Slice *map) {
    if (map->size)
        UnmapViewOfFile(map->data);
    *map = (Slice){0};
}

#endif
