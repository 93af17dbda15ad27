// rangeover from Rust, with rusqlite. After `make crate`, in this folder:
//
//   cargo run -- app.db

fn main() -> rusqlite::Result<()> {
    let path = std::env::args().nth(1).expect("give a database's path");
    let db = rusqlite::Connection::open(path)?;
    sqlite_rangeover::load(&db)?;
    db.execute_batch(
        "CREATE VIRTUAL TABLE IF NOT EXISTS logins USING range_stream(
           account TEXT, at TEXT, key = account, time = at);
         CREATE VIRTUAL TABLE IF NOT EXISTS recent USING range_view(logins,
           count(*) AS n, before = 5 minutes);",
    )?;
    for at in ["2024-03-01 09:00", "2024-03-01 09:02", "2024-03-01 09:06"] {
        db.execute("INSERT INTO logins VALUES ('a1', ?)", [at])?;
        let query = "SELECT n FROM recent WHERE rowid = last_insert_rowid()";
        let n: i64 = db.query_row(query, [], |row| row.get(0))?;
        println!("{at} {n}");
    }
    Ok(())
}
