/** Fetch pages through paid scraping APIs, and never pay twice. */

export { Client, type FetchOptions, type Request } from "./client";
export {
  AccountError,
  CancelledError,
  JobError,
  LimitError,
  NetworkError,
  RequestError,
  ServiceError,
  SurefetchError,
  TargetError,
  UnconfirmedError,
} from "./errors";
export { type Change, Job, type Progress, type RunOptions, run } from "./job";
export type { ClientOptions, ExportOptions, FieldOptions, JobOptions, PageOptions } from "./options";
export { type Charge, type Fields, type JobRecord, type Outcome, Page } from "./page";
export type { Spend } from "./session";
