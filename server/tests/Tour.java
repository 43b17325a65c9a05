import java.sql.*;
import java.time.Instant;
import java.util.*;

/** Prints what the JDBC driver gets from a server, for test_jdbc.py. */
public class Tour {
    public static void main(String[] args) throws SQLException {
        try (Connection db = DriverManager.getConnection(args[0] + "&token=writes")) {
            catalogue(db.getMetaData());
            read(db);
        }
        try (Connection db = DriverManager.getConnection(args[0], "anyone", "writes")) {
            write(db);
        }
    }

    static void catalogue(DatabaseMetaData meta) throws SQLException {
        System.out.println("product: " + meta.getDatabaseProductName());
        show("tables", meta.getTables(null, null, "%", null), "TABLE_NAME");
        show("columns", meta.getColumns(null, null, "sales", "%"), "COLUMN_NAME", "TYPE_NAME");
        show("keys", meta.getPrimaryKeys(null, null, "items"), "COLUMN_NAME");
    }

    static void read(Connection db) throws SQLException {
        try (Statement s = db.createStatement()) {
            show("query", s.executeQuery("SELECT * FROM items WHERE price < 50 ORDER BY id"), "id", "title", "price");
        }
        try (PreparedStatement s = db.prepareStatement("SELECT id FROM items WHERE price > ? AND added > ? ORDER BY id LIMIT ?")) {
            s.setDouble(1, 0);
            s.setTimestamp(2, Timestamp.from(Instant.parse("2024-05-02T00:00:00Z")), Calendar.getInstance(TimeZone.getTimeZone("UTC")));
            s.setLong(3, 1);
            show("arguments", s.executeQuery(), "id");
            s.setDouble(1, 50);
            show("again", s.executeQuery(), "id");
        }
        try (PreparedStatement s = db.prepareStatement("SELECT id FROM items ORDER BY distance(embedding, ?) LIMIT 1")) {
            s.setString(1, "[0, 1, 0]");
            show("nearest", s.executeQuery(), "id");
        }
        try (PreparedStatement s = db.prepareStatement("SELECT id FROM items ORDER BY score(title, ?) DESC LIMIT 5")) {
            s.setString(1, "globe");
            show("text", s.executeQuery(), "id");
        }
    }

    static void write(Connection db) throws SQLException {
        try (Statement s = db.createStatement(); PreparedStatement p = db.prepareStatement("DELETE FROM sales WHERE item = ?")) {
            p.setLong(1, 1);
            System.out.println("deleted: " + s.executeUpdate("DELETE FROM items WHERE id = 1") + " " + p.executeUpdate());
            show("left", s.executeQuery("SELECT count(*) AS n FROM items"), "n");
            s.executeQuery("SELECT nope FROM items");
        } catch (SQLException e) {
            System.out.println("error: " + e.getMessage().contains("no column \"nope\""));
        }
    }

    static void show(String what, ResultSet result, String... columns) throws SQLException {
        StringJoiner rows = new StringJoiner("; ");
        try (result) {
            while (result.next()) {
                StringJoiner row = new StringJoiner(" ");
                for (String column : columns) {
                    row.add(result.getString(column));
                }
                rows.merge(row);
            }
        }
        System.out.println(what + ": " + rows);
    }
}
