/** A list of URLs as a job, and its results. */

import { unlessFailed } from "./errors";
import { type Letter, type Run, native, optionsToJson, waitFor } from "./native";
import type { ExportOptions, FieldOptions, JobOptions } from "./options";
import type { Fields, JobRecord, Outcome } from "./page";
import type { Spend } from "./session";

const PROGRESS_MILLISECONDS = 200;

export interface Progress {
  total: number;
  fetched: number;
  failed: number;
  requests: number;
  spend: Spend[];
}

export interface Change {
  url: string;
  change: "new" | "changed" | "gone" | "back";
  field: string | null;
  old: unknown;
  new: unknown;
  input: Fields;
}

export interface RunOptions extends JobOptions {
  /** An abort stops the sending. The pages in flight are stored, and it then throws a `CancelledError`. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

function parseLines<T>(letter: Letter): T[] {
  const lines = letter.body.toString().split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line) as T);
}

/** A job that has been run, here or on the command line. Reading it needs no key and costs nothing. */
export class Job {
  readonly #address: string;

  constructor(job: string) {
    this.#address = job;
  }

  async #ask(order: object, reader = new native.JobReader(this.#address)): Promise<Letter> {
    return unlessFailed(await waitFor((inbox, id) => reader.order(inbox, id, JSON.stringify(order))));
  }

  /** A record for each row, in order. Without `select`, it has the fields that the job was run with. */
  async *records(options: FieldOptions = {}): AsyncGenerator<JobRecord> {
    const reader = new native.JobReader(this.#address);
    for (;;) {
      const records = parseLines<JobRecord>(await this.#ask({ records: { options } }, reader));
      if (records.length === 0) return;
      yield* records;
    }
  }

  /** Writes a .jsonl, .csv or .xlsx file or a folder, and counts its rows by outcome. */
  async export(output: string, options: ExportOptions = {}): Promise<Record<Outcome, number>> {
    return JSON.parse((await this.#ask({ export: { output, options } })).head) as Record<Outcome, number>;
  }

  /** What the newest run has changed, or else all that has changed `since` a date or so long ago. */
  async diff(options: { since?: string; select?: FieldOptions["select"] } = {}): Promise<Change[]> {
    return parseLines(await this.#ask({ diff: { options } }));
  }

  /** Outcomes, errors, latency and spend, in total and for each host, as `surefetch report --json` gives them. */
  async report(): Promise<Record<string, unknown>> {
    return JSON.parse((await this.#ask({ report: {} })).head) as Record<string, unknown>;
  }
}

/**
 * Fetches every row of a file or a list. The same call again resumes, and buys nothing twice.
 *
 * If the cap, the account or a paused host stops it, it throws that error, and `new Job(error.job)` has what was fetched.
 */
export async function run(urls: string | Iterable<string | Fields> | null, { signal, onProgress, ...options }: RunOptions = {}): Promise<Job> {
  signal?.throwIfAborted();
  const isList = urls !== null && typeof urls !== "string";
  const rows = isList ? Array.from(urls, (row) => `${JSON.stringify(row)}\n`).join("") : undefined;
  const written = optionsToJson(isList ? options : { ...options, input: urls });

  let running: Run | undefined;
  const ended = waitFor((inbox, id) => (running = new native.Run(inbox, id, written, rows)));
  const stop = (): void => running?.stop(true);
  const tell = (): void => running && onProgress?.(JSON.parse(running.progress()) as Progress);
  const telling = setInterval(tell, PROGRESS_MILLISECONDS);
  signal?.addEventListener("abort", stop);
  try {
    const letter = await ended;
    tell();
    return new Job((JSON.parse(unlessFailed(letter).head) as { job: string }).job);
  } finally {
    clearInterval(telling);
    signal?.removeEventListener("abort", stop);
  }
}
