### A language is one file, named by its tag. A message that it lacks is shown in English.

language-name = English
thousands-separator = ,

## Pieces of other messages. $n is a number, and $count is the same with separators.

this-day = today
this-month = this month
requests = { $n ->
    [one] { $count } request
   *[other] { $count } requests
}
tokens = { $n ->
    [one] { $count } token
   *[other] { $count } tokens
}
characters = { $n ->
    [one] { $count } character
   *[other] { $count } characters
}
bytes = { $n ->
    [one] { $count } byte
   *[other] { $count } bytes
}
seconds = { $n ->
    [one] { $count } second
   *[other] { $count } seconds
}
minutes = { $n ->
    [one] { $count } minute
   *[other] { $count } minutes
}
hours = { $n ->
    [one] { $count } hour
   *[other] { $count } hours
}
days = { $n ->
    [one] { $count } day
   *[other] { $count } days
}
used-count = { $used } of your { $limit }
used-allowance = { $used }% of your allowance
gives-more = higher limits
gives-amount-day = { $amount } a day
gives-amount-month = { $amount } a month
gives-unlimited-requests-day = no daily limit on requests
gives-unlimited-requests-month = no monthly limit on requests
gives-unlimited-tokens-day = no daily limit on tokens
gives-unlimited-tokens-month = no monthly limit on tokens
gives-unlimited-usd-day = no daily allowance limit
gives-unlimited-usd-month = no monthly allowance limit
gives-times-day = { $times } times the daily allowance
gives-times-month = { $times } times the monthly allowance
gives-larger-day = a larger daily allowance
gives-larger-month = a larger monthly allowance
gives-own-day = its own daily allowance
gives-own-month = its own monthly allowance

## For end users. Operators can reword these.

meter-title = Your AI usage
meter-requests = { $left } of { $limit } left { $when }
meter-feature = { $left } of { $limit } { $feature } left { $when }
meter-tokens = { $left } of { $limit } tokens left { $when }
meter-allowance = { $left }% of your allowance left { $when }
meter-unlimited = No daily or monthly limit
meter-resets = Resets { $time }
meter-upgrade = Upgrade to { $plan }
upgrade-pitch = { $plan } includes { $gives }.
signed-out = Please sign in to use AI features. The request had no valid key.
sign-in-expired = Your sign-in has expired. Please sign in again.
link-expired = This page needs a fresh link. Please open it again from the app.
visitor-unverified = We could not confirm that you are a person. Please try again.
blocked = AI features are turned off for your account. Please contact support.
model-not-allowed = The model { $model } is not available on your plan.
model-suspended = The model { $model } is on hold for your account until support has looked at a recent request.
input-too-long = Your message is too long by { $excess }: it has { $length }, and your plan allows { $limit }.
paused = AI features are paused for now. Please try again later.
paused-free = AI features are paused on free plans for now. Please try again later.
budget-exhausted = AI features have reached their capacity for { $when }. Please try again in { $wait }.
budget-free-cutoff = AI features have reached their capacity on free plans for { $when }. Please try again in { $wait }.
quota-used-up = You have used { $amount } { $when }. Your quota resets in { $wait }.
quota-too-big = This request is too big for what you have left: you have used { $amount } { $when }. Your quota resets in { $wait }.
not-included = Your plan does not include AI features.
feature-not-included = Your plan does not include this feature.
feature-paused = This feature is paused for now. Please try again later.
too-fast = You are sending requests too quickly. Please try again in { $wait }.
too-many-running = You can run { $limit } at a time. Please wait for one to finish.
too-many-waiting = You have too many requests waiting. Please try again in a moment.
usage-pending = Other requests are still running. Please try again in a moment.
unavailable = AI features are briefly unavailable. Please try again in a moment.
provider-unreachable = The AI provider could not be reached. Please try again shortly.
provider-timed-out = The AI provider took too long to answer. Please try again.
provider-refused = The AI provider refused this app's key or credit. The app's operator needs to check it.
provider-redirected = The AI provider's address redirects elsewhere. The app's operator needs to correct it.
provider-broke-off = The AI provider's answer broke off before its end. Please try again.
provider-unreadable = The AI provider sent an answer that could not be read.

## Mostly for the app's developers.

no-user = A service key must name the signed-in user in the Spendgate-User header.
header-not-allowed = Only a service key may send the { $header } header.
service-key-only = Only a service key may use this route.
wrong-scope = This token can only read usage. To make calls, it needs the scope calls.
visitors-off = Please sign in to use AI features. Anonymous visitors are turned off.
invalid = The request is not valid: { $field } { $problem }.
wrong-route = The model { $model } can be called only through { $route }.
field-unbounded = { $field } is not allowed, because its cost has no known bound. The operator can allow it by adding { $name } to the provider's extra_fields.
field-not-in-plan = Your plan does not allow { $field }. The operator can allow it by adding { $name } to the plan's inputs.
field-shared = { $field } is not allowed, because it could reach other users' data. Send the content itself.
field-not-theirs = { $field } is not an id that this user was given. To send earlier turns in full instead, set store: false (in the AI SDK, providerOptions.openai.store).
body-too-large = The request is too large: the limit is { $limit } MB.
body-too-large-by = The request is too large by { $excess }: the limit is { $limit } MB.
