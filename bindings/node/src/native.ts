/** The native module, and waiting for it. */

import { existsSync } from "node:fs";
import { join } from "node:path";

export interface Letter {
  id: number;
  hasFailed: boolean;
  head: string;
  body: Buffer;
}

export interface Inbox {
  take(milliseconds: number): Letter | null;
  wantsMore(): boolean;
  cancel(id: number): void;
  close(): void;
}

export interface Session {
  order(inbox: Inbox, id: number, order: string, body?: Uint8Array): void;
  spend(): Letter;
}

export interface Run {
  progress(): string;
  stop(waits: boolean): void;
}

interface Native {
  Inbox: new (isBatch: boolean, wake: () => void) => Inbox;
  Session: new (options: string) => Session;
  Run: new (inbox: Inbox, id: number, options: string, rows?: string) => Run;
  JobReader: new (job: string) => { order(inbox: Inbox, id: number, order: string): void };
  decode(body: Uint8Array, contentType?: string): string;
  decodeUtf8(body: Uint8Array): string;
}

function load(): Native {
  const platform = `${process.platform}-${process.arch}`;
  const path = join(__dirname, `surefetch.${platform}.node`);
  if (!existsSync(path)) {
    throw new Error(`this archive of surefetch was not built for ${platform}; install the one that was, or build it with \`npm pack\``);
  }
  const loaded = { exports: {} };
  process.dlopen(loaded, path);
  return loaded.exports as Native;
}

export const native = load();

/** Gives an order to the core, whose result is to come to this inbox. */
export type Start = (inbox: Inbox, id: number) => void;

let waits = 0;
let keepingAlive: NodeJS.Timeout | undefined;

/** The core's threads do not keep the process alive, so a timer does while a result is awaited. */
export function hold(): void {
  if (waits++ === 0) (keepingAlive ??= setInterval(() => {}, 2 ** 30)).ref();
}

export function release(): void {
  if (--waits === 0) keepingAlive?.unref();
}

/** No caller runs until a delivery ends, so one that kept up with the core would pile every page up in the heap. */
const LETTERS_AT_ONCE = 8;

/** A program's tests may replace the global timers, and nothing else would take the letters that are left. */
const inTheNextTurn = setImmediate;

type Receiver = (letter: Letter) => void;

const waiting = new Map<number, Receiver>();
let lastId = 0;

const inbox = new native.Inbox(false, deliver);

function deliver(): void {
  for (let count = 0; count < LETTERS_AT_ONCE; count++) {
    const letter = inbox.take(0);
    if (!letter) return;
    endWait(letter.id)?.(letter);
  }
  inTheNextTurn(deliver);
}

/** Gives an order and waits for its result. An abort cancels it. */
export function waitFor(start: Start, signal?: AbortSignal | null): Promise<Letter> {
  const id = (lastId = (lastId + 1) >>> 0);
  try {
    signal?.throwIfAborted();
    start(inbox, id);
  } catch (error) {
    return Promise.reject(error);
  }
  // Thousands of calls may wait, and each garbage collection walks through all that they hold.
  const { promise, resolve, reject } = Promise.withResolvers<Letter>();
  waiting.set(id, signal ? unlessAborted(id, signal, resolve, reject) : resolve);
  hold();
  return promise;
}

function unlessAborted(id: number, signal: AbortSignal, resolve: Receiver, reject: (reason: unknown) => void): Receiver {
  const abort = (): void => {
    endWait(id);
    inbox.cancel(id);
    reject(signal.reason);
  };
  signal.addEventListener("abort", abort);
  return (letter) => {
    signal.removeEventListener("abort", abort);
    resolve(letter);
  };
}

function endWait(id: number): Receiver | undefined {
  const receiver = waiting.get(id);
  if (waiting.delete(id)) release();
  return receiver;
}

/** The same for the process's last moment, in which nothing can be awaited. */
export function blockFor(start: Start, milliseconds: number): void {
  const last = new native.Inbox(false, () => {});
  start(last, 0);
  last.take(milliseconds);
  last.close();
}

/** JSON would write a number that is not finite as `null`, which means that an option is not set. */
export function optionsToJson(options: object): string {
  return JSON.stringify(options, (_, value: unknown) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : value));
}

export function bytesOf(body: string | Uint8Array | undefined): Uint8Array | undefined {
  return typeof body === "string" ? Buffer.from(body) : body;
}
