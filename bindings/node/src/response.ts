/** A `Response` whose page has all arrived. */

import { native } from "./native";

export interface Head {
  status: number;
  reason: string;
  headers: [string, string][];
}

const WITHOUT_BODY = [204, 205, 304];

/** It takes `page` over, which must be all of its `ArrayBuffer`. */
export function responseOf(head: Head, page: Buffer): Response {
  if (!WITHOUT_BODY.includes(head.status)) return new WholeResponse(head, page);
  return new Response(null, { status: head.status, statusText: head.reason, headers: head.headers });
}

/** A `Response` would copy bytes that it is given as they are. */
function streamOf(bytes: Uint8Array): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start(controller) {
      if (bytes.length > 0) controller.enqueue(bytes);
      controller.close();
    },
  });
}

/** Node's types declare these as properties, which a subclass could not replace with methods. */
const Base = Response as new (body: null, init: ResponseInit) => Omit<Response, Reading | "headers" | "clone">;

type Reading = "body" | "bodyUsed" | "text" | "textStream" | "json" | "arrayBuffer" | "bytes" | "blob" | "formData";

/** A stream and `Headers` cost as much as the rest of the call. `text()` and `json()` need neither, so they are made on demand. */
class WholeResponse extends Base {
  readonly #head: Head;
  #headers: Headers | undefined;
  /** The page, until it is read or goes into a stream. */
  #page: Buffer | undefined;
  #streaming: Response | undefined;

  constructor(head: Head, page: Buffer) {
    super(null, { status: head.status, statusText: head.reason });
    this.#head = head;
    this.#page = page;
  }

  get headers(): Headers {
    return (this.#headers ??= new Headers(this.#head.headers));
  }

  get body(): Response["body"] {
    return this.#stream().body;
  }

  get bodyUsed(): boolean {
    return this.#streaming?.bodyUsed ?? this.#page === undefined;
  }

  async text(): Promise<string> {
    const page = this.#page;
    if (page === undefined) return this.#stream().text();
    this.#page = undefined;
    const text = native.decodeUtf8(page);
    // This frees the bytes at once, so that they do not bring on a collection.
    (page.buffer as ArrayBuffer).transfer(0);
    return text;
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  arrayBuffer(): Promise<ArrayBuffer> {
    return this.#stream().arrayBuffer();
  }

  bytes(): Promise<Uint8Array> {
    return this.#stream().bytes();
  }

  textStream(): ReturnType<Response["textStream"]> {
    return this.#stream().textStream();
  }

  blob(): Promise<Blob> {
    return this.#stream().blob();
  }

  formData(): Promise<FormData> {
    return this.#stream().formData();
  }

  clone(): Response {
    return new Response(this.#stream().clone().body, this);
  }

  /** An ordinary `Response`, which does all further reading. */
  #stream(): Response {
    if (this.#streaming) return this.#streaming;
    this.#streaming = new Response(streamOf(this.#page ?? new Uint8Array()), { headers: this.headers });
    // What has been read cannot be read again.
    if (this.#page === undefined) void this.#streaming.arrayBuffer();
    this.#page = undefined;
    return this.#streaming;
  }
}
