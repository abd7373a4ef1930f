/** A `Response` whose page has all arrived. */

const BYTE_ORDER_MARK = "\uFEFF";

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
const Base = Response as new (body: null, init: ResponseInit) => Omit<Response, Reading | "clone">;

type Reading = "body" | "bodyUsed" | "text" | "textStream" | "json" | "arrayBuffer" | "bytes" | "blob" | "formData";

/** A stream costs as much as the rest of the call. `text()` and `json()` need none, so one is made only on demand. */
export class WholeResponse extends Base {
  /** The page, until it is read or goes into a stream. */
  #page: Buffer | string | undefined;
  #streaming: Response | undefined;

  constructor(page: Buffer | string, init: ResponseInit) {
    super(null, init);
    this.#page = page;
  }

  get body(): Response["body"] {
    return this.#stream().body;
  }

  get bodyUsed(): boolean {
    return this.#streaming?.bodyUsed ?? this.#page === undefined;
  }

  async text(): Promise<string> {
    const page = this.#page;
    if (typeof page !== "string") return this.#stream().text();
    this.#page = undefined;
    return page.startsWith(BYTE_ORDER_MARK) ? page.slice(1) : page;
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
    const page = this.#page ?? "";
    this.#streaming = new Response(streamOf(typeof page === "string" ? Buffer.from(page) : page), { headers: this.headers });
    // What has been read cannot be read again.
    if (this.#page === undefined) void this.#streaming.arrayBuffer();
    this.#page = undefined;
    return this.#streaming;
  }
}
