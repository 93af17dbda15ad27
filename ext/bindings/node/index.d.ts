/** A connection that can load extensions, such as better-sqlite3's Database. */
export interface Connection {
  loadExtension(path: string): unknown;
}

/** Adds rangeover to a connection. */
export function load(db: Connection): void;

/** The extension's file, for the shell's .load or for another SQLite driver. */
export function getLoadablePath(): string;
