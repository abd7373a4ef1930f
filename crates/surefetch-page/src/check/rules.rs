//! The walls that the check knows. To teach it another, add a row and raise `PageCheck::RULES_VERSION`.
//!
//! A marker must occur only on the wall itself. A vendor's sensor script, cookies and CDN headers come with ordinary
//! pages too, so they are no markers. Each row has a small page of our own, and a test checks that the row finds it.

/// All text here is in lower case.
pub(super) enum Marker {
    /// One of the target's own headers, with a part of its value.
    Header(&'static str, &'static str),
    /// A part of the final URL's host and path, which the URL that was asked for does not have.
    Address(&'static str),
    /// A word that the page's bytes must hold, and the CSS selector that then decides.
    Element(&'static str, &'static str),
    /// Text in an inline script.
    Script(&'static str),
    /// The same, on a page that shows next to no text.
    ScriptAlone(&'static str),
    /// The start of the title, and words that the page's text must hold too.
    Title(&'static str, &'static str),
}

pub(super) struct Rule {
    /// It completes "the page is ...".
    pub wall: &'static str,
    pub marker: Marker,
    #[cfg_attr(not(test), expect(dead_code))]
    pub example: &'static str,
}

const fn rule(wall: &'static str, marker: Marker, example: &'static str) -> Rule {
    Rule {
        wall,
        marker,
        example,
    }
}

use Marker::{Address, Element, Header, Script, ScriptAlone, Title};

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    rule("a Cloudflare challenge", Header("cf-mitigated", "challenge"), "<p>Wait"),
    rule("a Cloudflare challenge", Script("_cf_chl_opt"), "<script>window._cf_chl_opt = {}</script>"),
    rule("a Cloudflare challenge", Element("/orchestrate/", "script[src*='/challenge-platform/'][src*='/orchestrate/']"),
        "<script src='/cdn-cgi/challenge-platform/h/b/orchestrate/v1'></script>"),
    rule("a Cloudflare challenge", Element("challenge-", "#challenge-error-text, #cf-challenge-running, #challenge-form:is([action*='/cdn-cgi/'], [action*='__cf_chl'], :has([name=jschl_vc], [name=cf_captcha_kind]))"),
        "<form id=challenge-form action=/cdn-cgi/l/chk></form>"),
    rule("a Cloudflare challenge", Element("cf-browser-verification", ".cf-browser-verification, #cf-browser-verification"),
        "<div class=cf-browser-verification></div>"),
    rule("a Cloudflare block or error", Element("cf-error-details", "#cf-error-details"), "<div id=cf-error-details>1020</div>"),
    rule("a Cloudflare block", Title("attention required! | cloudflare", ""), "<title>Attention Required! | Cloudflare</title>"),
    rule("a DataDome captcha", Element("captcha-delivery.com", ":is(script, iframe)[src*='captcha-delivery.com']"),
        "<script src=https://ct.captcha-delivery.com/c.js></script>"),
    rule("a DataDome captcha", ScriptAlone("captcha-delivery.com"), "<script>var dd = {host: 'geo.captcha-delivery.com'}</script>"),
    rule("a DataDome captcha", Header("x-dd-b", ""), "<p>Wait"),
    rule("a PerimeterX captcha", Element("px-captcha", "#px-captcha, #px-captcha-wrapper"), "<div id=px-captcha></div>"),
    rule("a PerimeterX captcha", Title("access to this page has been denied", ""), "<title>Access to this page has been denied.</title>"),
    rule("a PerimeterX captcha", Header("x-px-blocked", ""), "<p>Wait"),
    rule("an Akamai denial", Title("access denied", "reference #"), "<title>Access Denied</title>Reference&#32;&#35;18.1.2.3"),
    rule("an Akamai challenge", Element("sec-", "#sec-if-cpt-container, #sec-cpt-if"), "<div id=sec-if-cpt-container></div>"),
    rule("an Akamai challenge", Element("bm-verify=", "meta[http-equiv][content*='bm-verify=']"),
        "<meta http-equiv=refresh content='5; URL=/?bm-verify=a'>"),
    rule("an Imperva block", Element("incapsula", "iframe[src*='/_Incapsula_Resource'], body:not(:has(a, p, img)) > iframe[src*='incapsula.com']"),
        "<iframe src='/_Incapsula_Resource?id=1'></iframe>"),
    rule("an Imperva challenge", Element("incapsula", "html:not(:has(body *:not(script, noscript))) script[src*='/_Incapsula_Resource']"),
        "<script src='/_Incapsula_Resource?SWJIYLWA=a,b'></script>"),
    rule("an Imperva challenge", Title("pardon our interruption", ""), "<title>Pardon Our Interruption</title>"),
    rule("an Imperva challenge", Element("interstitial-inprogress", "#interstitial-inprogress"), "<div id=interstitial-inprogress></div>"),
    rule("a Distil block", Element("distil", "#distilIdentificationBlock, #distilCaptchaForm, meta[http-equiv][content*='distil_r_']"),
        "<div id=distilIdentificationBlock></div>"),
    rule("a Kasada challenge", Element("kpsdk", "html:not(:has(body *:not(script, iframe))) script[src*='/ips.js']"),
        "<script>window.KPSDK = {}</script><script src=/a/b/ips.js></script>"),
    rule("an AWS WAF challenge", Header("x-amzn-waf-action", ""), ""),
    rule("an AWS WAF challenge", Script("gokuprops"), "<script>window.gokuProps = {}</script>"),
    rule("an AWS WAF challenge", Element("token.awswaf.com", "html:has(script[src*='token.awswaf.com']) :is(#challenge-container, #captcha-container)"),
        "<script src=https://a.token.awswaf.com/challenge.js></script><div id=challenge-container></div>"),
    rule("Amazon's robot check", Element("validatecaptcha", "form[action^='/errors'][action$='validateCaptcha'], form[action*='amazon.'][action$='validateCaptcha']"),
        "<form action=/errors/validateCaptcha></form>"),
    rule("Amazon's refusal", Element("api-services-support@amazon.com", "a[href*='ref=cs_503'], a[href*='ref=cs_500']"),
        "<!-- api-services-support@amazon.com --><a href='/ref=cs_503_link'>Home</a>"),
    rule("Google's captcha", Element("infodiv", "html:has(#infoDiv0, #infoDiv) :is(#captcha-form, [name=continue])"),
        "<form id=captcha-form></form><div id=infoDiv></div>"),
    rule("Google's captcha", Address("google.com/sorry/"), "<p>Wait"),
    rule("YouTube's captcha", Element("das_captcha", "form[action*='/das_captcha']"), "<form action=/das_captcha></form>"),
    rule("a consent wall", Element("consent.", "body:not(:has([role=dialog])) form:is([action*='//consent.youtube.'], [action*='//consent.google.']), form.consent-form:has([name=originalDoneUrl])"),
        "<form action=https://consent.youtube.com/save></form>"),
    rule("a consent wall", Address("//consent."), "<p>Choose"),
    rule("an Anubis challenge", Element("anubis", "#anubis_challenge, script[src*='/.within.website/x/cmd/anubis/']"),
        "<script id=anubis_challenge type=application/json>{}</script>"),
    rule("Vercel's checkpoint", Title("vercel security checkpoint", ""), "<title>Vercel Security Checkpoint</title>"),
    rule("Vercel's checkpoint", Header("x-vercel-mitigated", ""), "<p>Wait"),
    rule("a DDoS-Guard challenge", Element("ddos-guard", "#ddg-l10n-title, script[src*='/.well-known/ddos-guard/']"),
        "<title>DDoS-Guard</title><h1 id=ddg-l10n-title></h1>"),
    rule("a Sucuri challenge", Script("sucuri_cloudproxy_js"), "<script>var sucuri_cloudproxy_js = ''</script>"),
    rule("a Sucuri denial", Title("sucuri website firewall", "denied"), "<title>Sucuri WebSite Firewall</title>Access Denied"),
    rule("a Queue-it waiting room", Address(".queue-it.net/"), "<p>You are in line"),
    rule("a Fastly challenge", Element("/_fs-ch-", "html:has(title:contains('Client Challenge')) :is([src*='/_fs-ch-'], [href*='/_fs-ch-'], script:contains('/_fs-ch-'))"),
        "<title>Client Challenge</title><script src=/_fs-ch-1/script.js></script>"),
    rule("a SiteGround captcha", Element("sgcaptcha", "meta[content*='/.well-known/sgcaptcha/']"),
        "<meta http-equiv=refresh content='0;/.well-known/sgcaptcha/?r=1'>"),
    rule("a SiteGround captcha", Header("sg-captcha", "challenge"), "<p>Wait"),
    rule("an F5 challenge", ScriptAlone("istlwashere"), "<script>window.istlWasHere = 1</script>"),
    rule("an F5 challenge", ScriptAlone("window[\"bobcmn\"]"), "<script>window[\"bobcmn\"] = '1'</script>"),
    rule("an F5 denial", Title("request rejected", "support id"), "<title>Request Rejected</title>Your support ID is 1"),
    rule("an Alibaba challenge", ScriptAlone("_____tmd_____/punish"), "<script>location = '/_____tmd_____/punish?a'</script>"),
    rule("an Alibaba challenge", ScriptAlone("x5secdata"), "<script>config = {x5secdata: 'a'}</script>"),
    rule("an Alibaba challenge", ScriptAlone("acw_sc__v2"), "<script>setCookie('acw_sc__v2', a)</script>"),
    rule("an Alibaba challenge", Address("/_____tmd_____/"), "<p>Wait"),
    rule("a ServicePipe challenge", Element("servicepipe", "js-challenge-loader, script[src*='servicepipe.'][src*='challenge']"),
        "<script src=//servicepipe.ru/a.js></script><js-challenge-loader></js-challenge-loader>"),
    rule("a Radware captcha", Address("validate.perfdrive.com"), "<p>Wait"),
    rule("a Radware captcha", Title("radware", "bot"), "<title>Radware Captcha Page</title>You seem to be a bot"),
    rule("a Reblaze challenge", ScriptAlone("window.rbzns"), "<script>window.rbzns = {}</script>"),
    rule("a Qrator challenge", Element("/__qrator/", "html:not(:has(body *:not(script))) script[src*='/__qrator/']"),
        "<script src=/__qrator/qauth.js></script>"),
    rule("Wordfence's block", Title("your access to this site has been limited", ""), "<title>Your access to this site has been limited</title>"),
    rule("Reddit's wall", Title("reddit - please wait for verification", ""), "<title>Reddit - Please wait for verification</title>"),
    rule("Weibo's wall", Title("sina visitor system", ""), "<title>Sina Visitor System</title>"),
    rule("Yandex's captcha", Element("checkcaptcha", "form[action^='/checkcaptcha']"), "<form action=/checkcaptcha?key=1></form>"),
    rule("Baidu's captcha", Title("百度安全验证", ""), "<title>百度安全验证</title>"),
    rule("Facebook's challenge", ScriptAlone("/__rd_verify"), "<script>fetch('/__rd_verify_1')</script>"),
];

/// Titles that walls have. Each counts only as a whole title, or as a whole part of one such as "Shop | Blocked".
#[rustfmt::skip]
pub(super) const TITLES: &[&str] = &[
    "just a moment", "one moment, please", "please wait", "attention required", "access denied", "access blocked",
    "access restricted", "blocked", "request blocked", "forbidden", "403 forbidden", "429 too many requests",
    "too many requests", "rate limited", "captcha", "security check", "security verification", "security checkpoint",
    "verification required", "human verification", "bot verification", "bot check", "robot check", "robot or human",
    "are you a robot", "are you a human", "are you human", "are you not a robot", "challenge validation",
    "client challenge", "checking your browser", "ddos-guard", "you've been blocked", "you have been blocked",
    "you are being redirected", "un instant", "un momento", "nur einen moment", "zugriff verweigert", "accès refusé",
    "acceso denegado", "доступ ограничен", "доступ запрещен", "вы не робот", "安全验证", "访问验证", "验证码",
];

/// What walls say.
#[rustfmt::skip]
pub(super) const WORDING: &[&str] = &[
    "you are human", "you are a human", "you're human", "you're a human", "are you a robot", "are you a human",
    "you are not a robot", "you're not a robot", "you are not a bot", "you're not a bot", "you were a bot",
    "you are a bot", "don't like robots", "checking your browser", "verifying your browser",
    "checking if the site connection is secure", "review the security of your connection",
    "enable javascript and cookies to continue", "disable any ad blocker", "complete the security check",
    "solve the captcha", "complete the captcha", "press & hold", "hold to confirm", "unusual traffic",
    "detected unusual", "unusual activity from your", "suspicious activity from your", "automated requests",
    "automated access", "automation tools", "you have been blocked", "you've been blocked", "request was blocked",
    "request has been blocked", "request blocked", "access has been blocked", "access has been denied",
    "access to this page has been denied", "ip address has been blocked", "ip has been blocked", "ip has been banned",
    "banned your ip", "you don't have permission to access", "requested url was rejected", "incident id",
    "sent too many requests", "made too many requests", "you are being rate limited", "request is being verified",
    "click the button below to continue shopping", "enter the characters you see below",
    "dass sie ein mensch sind", "dass sie kein roboter sind", "que vous êtes humain", "n'êtes pas un robot",
    "que eres humano", "no eres un robot", "não é um robô", "non sei un robot", "geen robot bent",
    "nie jesteś robotem", "вы не робот", "вы не бот", "что вы человек", "проверка браузера", "请完成安全验证", "完成验证",
    "人机验证", "访问过于频繁", "ロボットではありません", "로봇이 아닙니다",
];
