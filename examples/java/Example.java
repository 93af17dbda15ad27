// rangeover from Java, with org.xerial:sqlite-jdbc. After `make`, in this folder:
//
//   mvn dependency:copy-dependencies
//   java -cp 'target/dependency/*' Example.java ../../build/rangeover app.db

import java.sql.SQLException;
import java.util.List;
import org.sqlite.SQLiteConfig;

public class Example {
    public static void main(String[] args) throws SQLException {
        var config = new SQLiteConfig();
        config.enableLoadExtension(true);
        try (var db = config.createConnection("jdbc:sqlite:" + args[1])) {
            try (var load = db.prepareStatement("SELECT load_extension(?)")) {
                load.setString(1, args[0]);
                load.execute();
            }
            try (var schema = db.createStatement()) {
                schema.executeUpdate("""
                    CREATE VIRTUAL TABLE IF NOT EXISTS logins USING range_stream(
                      account TEXT, at TEXT, key = account, time = at);
                    CREATE VIRTUAL TABLE IF NOT EXISTS recent USING range_view(logins,
                      count(*) AS n, before = 5 minutes);""");
            }
            try (var insert = db.prepareStatement("INSERT INTO logins VALUES ('a1', ?)");
                 var read = db.prepareStatement("SELECT n FROM recent WHERE rowid = last_insert_rowid()")) {
                for (var at : List.of("2024-03-01 09:00", "2024-03-01 09:02", "2024-03-01 09:06")) {
                    insert.setString(1, at);
                    insert.executeUpdate();
                    try (var rows = read.executeQuery()) {
                        rows.next();
                        System.out.println(at + " " + rows.getInt("n"));
                    }
                }
            }
        }
    }
}
