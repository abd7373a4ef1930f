/** The options. They are the command line's, in camel case, and the core checks them. */

/** Seconds, or text such as `"2m"`. */
export type Duration = number | string;
export type Texts = string | readonly string[];

/** What to take from a page, and what makes it good. */
export interface FieldOptions {
  select?: Readonly<Record<string, string>> | Texts;
  each?: string;
  format?: "html" | "markdown" | "text" | "pdf" | "screenshot";
  mainContent?: boolean;
  noBody?: boolean;
  require?: Texts;
  reject?: Texts;
  noPageCheck?: boolean;
}

interface BuyingOptions extends FieldOptions {
  auto?: boolean;
  render?: boolean;
  premium?: boolean;
  country?: string;
  waitFor?: string;
  headers?: Readonly<Record<string, string>>;
  params?: Readonly<Record<string, unknown>>;
  escalate?: boolean | "render" | "premium" | "render+premium";
}

/** Which page to get, and what to take from it. */
export interface PageOptions extends BuyingOptions {
  extract?: boolean;
  refresh?: boolean;
}

/** The provider and the policy. */
export interface AccountOptions {
  provider?: Texts;
  apiKey?: string;
  baseUrl?: string;
  /** Such as `"5usd"` or `"500credits"`. */
  maxSpend?: string;
  price?: Texts;
  retries?: number;
  retryMaxWait?: Duration;
  retryBudget?: Duration;
  timeout?: Duration;
  deadline?: Duration;
  concurrency?: number;
  perHost?: number;
  rate?: string;
  resendUnconfirmed?: boolean;
  keepGoing?: boolean;
  maxBody?: number | string;
  job?: string;
  every?: Duration;
  keep?: number | "all";
  lease?: Duration;
}

/** Its page options are what each call gets unless it says otherwise. */
export interface ClientOptions extends AccountOptions, PageOptions {}

/** The options of `surefetch run`. */
export interface JobOptions extends AccountOptions, BuyingOptions {
  output?: string;
  config?: string;
  rowOption?: Readonly<Record<string, string>> | Texts;
  refreshOlderThan?: Duration;
  retryFailed?: "free" | "all";
  urlColumn?: string | number;
  separator?: string;
  sheet?: string;
  follow?: Texts;
  match?: string;
  maxDepth?: number;
  maxPages?: number;
  ignoreRobots?: boolean;
}

export interface ExportOptions extends FieldOptions {
  asOf?: string;
  history?: boolean;
}
