/** A `Response` whose page has all arrived. */

import { isAscii } from "node:buffer";

const utf8 = new TextDecoder();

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
const Base = Response as new (body: null, init: ResponseInit) => Omit<Response, keyof Reading | "clone">;

type Reading = Pick<Response, "body" | "bodyUsed" | "text" | "json" | "arrayBuffer" | "blob" | "formData">;

/** A stream costs as much as the rest of the call. `text()` and `json()` need none, so one is made only on demand. */
export class WholeResponse extends Base {
  /** The page, until it is read or goes into a stream. */
  #bytes: Buffer | undefined;
  #streaming: Response | undefined;

  constructor(bytes: Buffer, init: ResponseInit) {
    super(null, init);
    this.#bytes = bytes;
  }

  get body(): Response["body"] {
    return this.#stream().body;
  }

  get bodyUsed(): boolean {
    return this.#streaming?.bodyUsed ?? this.#bytes === undefined;
  }

  async text(): Promise<string> {
    const bytes = this.#bytes;
    if (bytes === undefined) return this.#stream().text();
    this.#bytes = undefined;
    return isAscii(bytes) ? bytes.toString("latin1") : utf8.decode(bytes);
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  arrayBuffer(): Promise<ArrayBuffer> {
    return this.#stream().arrayBuffer();
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    return new Uint8Array(await this.arrayBuffer());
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
    this.#streaming = new Response(streamOf(this.#bytes ?? Buffer.alloc(0)), { headers: this.headers });
    // What has been read cannot be read again.
    if (this.#bytes === undefined) void this.#streaming.arrayBuffer();
    this.#bytes = undefined;
    return this.#streaming;
  }
}
