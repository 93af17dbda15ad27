// rangeover from Go, with github.com/mattn/go-sqlite3. After `make`, in this folder:
//
//	go run . ../../build/rangeover app.db
package main

import (
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/mattn/go-sqlite3"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	// A driver of its own loads the extension on every connection of the pool.
	sql.Register("rangeover", &sqlite3.SQLiteDriver{Extensions: []string{os.Args[1]}})
	db, err := sql.Open("rangeover", os.Args[2])
	check(err)
	defer db.Close()

	_, err = db.Exec(`
		CREATE VIRTUAL TABLE IF NOT EXISTS logins USING range_stream(
		  account TEXT, at TEXT, key = account, time = at);
		CREATE VIRTUAL TABLE IF NOT EXISTS recent USING range_view(logins,
		  count(*) AS n, before = 5 minutes);`)
	check(err)
	for _, at := range []string{"2024-03-01 09:00", "2024-03-01 09:02", "2024-03-01 09:06"} {
		inserted, err := db.Exec("INSERT INTO logins VALUES ('a1', ?)", at)
		check(err)
		row, err := inserted.LastInsertId()
		check(err)
		var n int
		check(db.QueryRow("SELECT n FROM recent WHERE rowid = ?", row).Scan(&n))
		fmt.Println(at, n)
	}
}
