// Builds the native module for this machine, and puts it where the package loads it from.
// SUREFETCH_PROFILE=dev makes a quick build for tests.
import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";

const profile = process.env.SUREFETCH_PROFILE ?? "release";
const flags = ["build", "--locked", "-p", "surefetch-node", "--profile", profile, "--message-format", "json-render-diagnostics"];
const said = execFileSync("cargo", flags, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], maxBuffer: 1 << 28 });
const messages = said.trim().split("\n").map((line) => JSON.parse(line));
const built = messages.findLast((message) => message.target?.kind.includes("cdylib")).filenames[0];
copyFileSync(built, `dist/surefetch.${process.platform}-${process.arch}.node`);
// npm leaves symbolic links out of an archive.
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"]) copyFileSync(`../../${licence}`, licence);
